import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { disposable } from './cleanup.js';
import { atPort, freePort } from './ports.js';
import { ProxiedConnection } from './proxied-connection.js';

type OnDropped = (connection: ProxiedConnection) => void;

/** A TCP proxy on loopback that fails in the ways a network does. */
export class TcpProxy {
  /** The target's URL, through the proxy. */
  readonly url: string;
  /** Milliseconds added in each direction. */
  delay = 0;
  /** How many connections were turned away. */
  refused = 0;
  private all: ProxiedConnection[] = [];
  private readonly traps: { pattern: RegExp; onDropped: OnDropped }[] = [];
  private refusals = 0;
  private silent = false;
  // Half open, or Node would answer a client's close although the proxy is silent.
  private readonly server = createServer({ noDelay: true, allowHalfOpen: true }, (socket) =>
    this.accept(socket),
  );

  constructor(
    private target: string,
    readonly port: number,
  ) {
    this.url = atPort(target, port);
    this.server.listen(port, '127.0.0.1');
  }

  /** The open connections, oldest first, for a fault on one of them. */
  get connections(): ProxiedConnection[] {
    return (this.all = this.all.filter((connection) => !connection.closed));
  }

  /** Closes every connection. New ones still work. */
  cut(): void {
    for (const connection of this.connections) connection.cut();
  }

  /** Resets the next `count` new connections, by default all until `resume`. */
  refuse(count = Infinity): void {
    this.refusals = count;
  }

  /** Forwards nothing and closes nothing until `resume`, on new connections too unless told. */
  silence({ newConnections = true } = {}): void {
    this.silent = newConnections;
    for (const connection of this.connections) connection.silence();
  }

  /** Ends `refuse` and `silence`, and delivers what was held back. */
  resume(): void {
    this.refusals = 0;
    this.silent = false;
    for (const connection of this.connections) connection.resume();
  }

  /**
   * Lets the next statement whose text or parameters match run to its end, but drops the reply.
   * Then it cuts that connection, or silences it, and resolves.
   */
  dropReply(pattern: RegExp, after: 'cut' | 'silence' = 'cut'): Promise<ProxiedConnection> {
    return new Promise((resolve) => {
      const onDropped: OnDropped = (connection) => {
        connection[after]();
        resolve(connection);
      };
      this.traps.push({ pattern, onDropped });
    });
  }

  /** Sends new connections to another server. */
  retarget(url: string): void {
    this.target = url;
  }

  readonly close = disposable(() => {
    this.cut();
    return once(this.server.close(), 'close');
  });

  /** @internal */
  trapFor(text: string): OnDropped | undefined {
    const index = this.traps.findIndex(({ pattern }) => pattern.test(text));
    return index < 0 ? undefined : this.traps.splice(index, 1)[0]!.onDropped;
  }

  /** @internal */
  listening(): Promise<unknown> {
    return once(this.server, 'listening');
  }

  private accept(socket: Socket): void {
    if (this.refusals > 0) {
      this.refusals--;
      this.refused++;
      socket.on('error', () => undefined).resetAndDestroy();
      return;
    }
    const connection = new ProxiedConnection(socket, new URL(this.target), this);
    if (this.silent) connection.silence();
    this.all = [...this.connections, connection];
  }
}

/** A proxy in front of the server of `url`. */
export async function startProxy(url: string): Promise<TcpProxy> {
  const proxy = new TcpProxy(url, await freePort());
  await proxy.listening();
  return proxy;
}
