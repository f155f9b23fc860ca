export * from './cleanup.js';
export * from './cluster.js';
export * from './database.js';
export * from './ports.js';
export * from './programs.js';
export * from './scratch.js';
export * from './until.js';
