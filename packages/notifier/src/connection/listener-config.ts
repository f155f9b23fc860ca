import type { Client, ClientConfig } from 'pg';

/** How to open the listener connection. */
export interface ListenerConfig extends ClientConfig {
  /** The driver's client class. Default: pg's. */
  Client?: new (config: ClientConfig) => Client;
  /** Runs on each new connection, before any statement of ours. A failure discards it. */
  onConnect?: (client: Client) => unknown;
}
