export { PgIoAdapter, type PgIoAdapterOptions } from './pg-io-adapter.js';
export { PgIoEmitter, type PgIoEmitterOptions } from './pg-io-emitter.js';
