import { type INestApplicationContext, Logger } from '@nestjs/common';
import { IoAdapter } from '@nestjs/platform-socket.io';
import type { Namespace, Server, ServerOptions } from 'socket.io';
import {
  DEFAULT_MODULE,
  getPgQueueToken,
  moduleName,
  parseOptions,
  record,
  text,
  unchecked,
} from '@pg-queue/common';
import { defineEncodedChannel, Notifier } from '@pg-queue/notifier';
import { ClusterLink } from './cluster-link.js';
import { NamespaceAdapter } from './namespace-adapter.js';

/** Options of `PgIoAdapter`. */
export interface PgIoAdapterOptions {
  /** The stored channel that the servers share. Give each app on a schema its own. Default `'socket.io'`. */
  channel?: string;
  /** The name of the `PgQueueModule` to use. */
  module?: string;
  /** socket.io's options for every gateway. A gateway's own come first. */
  server?: Partial<ServerOptions>;
  /** Passed on to Nest's `IoAdapter`, from Nest 12 on. */
  maxConcurrentMessages?: number;
  /** Passed on to Nest's `IoAdapter`, from Nest 12 on. */
  maxWaitingMessages?: number;
}

export const CHANNEL_RULE = text(63, 'INVALID_NAME');
const RULES = {
  channel: CHANNEL_RULE,
  module: moduleName,
  server: record,
  maxConcurrentMessages: unchecked,
  maxWaitingMessages: unchecked,
};

/** For how long a server can be away from the database. It also covers a ping timeout before a recovery. */
export const KEEP_MS = 60_000;
/** socket.io's default for `maxDisconnectionDuration`. */
export const RECOVERY_MS = 120_000;

/** Joins the socket.io servers of an app's processes: `app.useWebSocketAdapter(new PgIoAdapter(app))`. */
export class PgIoAdapter extends IoAdapter {
  private readonly notifier: Notifier;
  private readonly channel: string;
  private readonly defaults?: Partial<ServerOptions>;

  constructor(app: INestApplicationContext, options?: PgIoAdapterOptions) {
    const parsed = parseOptions(options, RULES, 'PgIoAdapter options');
    const { channel = 'socket.io', module = DEFAULT_MODULE, server, ...limits } = parsed;
    // Nest 11 declares only the first parameter.
    super(...([app, limits] as unknown as [INestApplicationContext]));
    this.notifier = app.get(getPgQueueToken(Notifier, module), { strict: false });
    this.channel = channel;
    this.defaults = server;
  }

  /** Nest calls it for each server that the gateways need. */
  override createIOServer(port: number, own?: Partial<ServerOptions>): Server {
    const options = { ...this.defaults, ...own };
    const recovery = options.connectionStateRecovery;
    const recoveryMs = recovery ? (recovery.maxDisconnectionDuration ?? RECOVERY_MS) : undefined;
    const keepMs = Math.ceil(KEEP_MS + (recoveryMs ?? 0));
    const channel = defineEncodedChannel<never>(this.channel, keepMs).for(
      options.path ?? '/socket.io',
    );
    const link = new ClusterLink(this.notifier, channel, new Logger('PgQueue'), recoveryMs);
    const adapter = class extends NamespaceAdapter {
      constructor(namespace: Namespace) {
        super(namespace, link);
      }
    };
    return super.createIOServer(port, { ...options, adapter } as ServerOptions);
  }
}
