export { PgIoAdapter, type PgIoAdapterOptions } from './pg-io-adapter.js';
