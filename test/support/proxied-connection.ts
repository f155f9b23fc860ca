import { connect, type Socket } from 'node:net';

/** The start of the message with which Postgres ends every reply. */
const READY_FOR_QUERY = Buffer.from('Z\0\0\0\x05', 'latin1');

/** What a connection asks of its proxy. */
export interface Conditions {
  delay: number;
  /** If the reply to this text is to be dropped, what to call once Postgres has finished it. */
  trapFor(text: string): ((connection: ProxiedConnection) => void) | undefined;
}

/** One client's way to Postgres through the proxy. */
export class ProxiedConnection {
  private readonly server: Socket;
  /** Writes and closes that have not been passed on yet, in order. */
  private readonly held: { due: number; deliver: () => void }[] = [];
  private timer?: NodeJS.Timeout;
  private silent = false;
  private startup?: string;
  private afterDroppedReply?: (connection: ProxiedConnection) => void;

  constructor(
    private readonly client: Socket,
    target: URL,
    private readonly conditions: Conditions,
  ) {
    const port = Number(target.port || 5432);
    this.server = connect({ host: target.hostname, port, noDelay: true });
    client.on('data', (chunk: Buffer) => this.fromClient(chunk));
    this.server.on('data', (chunk: Buffer) => this.fromServer(chunk));
    for (const [from, to] of [
      [client, this.server],
      [this.server, client],
    ] as const) {
      from.on('error', () => undefined);
      from.on('end', () => this.pass(() => to.destroySoon()));
      from.on('close', () => this.pass(() => to.destroySoon()));
    }
  }

  /** The `application_name` that the client connected with. */
  get applicationName(): string | undefined {
    return /\0application_name\0([^\0]*)/.exec(this.startup ?? '')?.[1];
  }

  /** This connection's `client_port` in `pg_stat_activity`. */
  get clientPort(): number | undefined {
    return this.server.localPort;
  }

  get closed(): boolean {
    return this.client.destroyed && this.server.destroyed;
  }

  /** Closes both sides at once. */
  cut(): void {
    clearTimeout(this.timer);
    this.client.destroy();
    this.server.destroy();
  }

  /** Passes nothing on, not even a close, until `resume`. */
  silence(): void {
    this.silent = true;
  }

  resume(): void {
    this.silent = false;
    this.flush();
  }

  private fromClient(chunk: Buffer): void {
    this.startup ??= chunk.toString();
    this.afterDroppedReply ??= this.conditions.trapFor(chunk.toString());
    this.pass(() => this.server.write(chunk));
  }

  private fromServer(chunk: Buffer): void {
    const dropped = this.afterDroppedReply;
    if (!dropped) return this.pass(() => this.client.write(chunk));
    if (!chunk.includes(READY_FOR_QUERY)) return;
    this.afterDroppedReply = undefined;
    dropped(this);
  }

  private pass(deliver: () => void): void {
    this.held.push({ due: performance.now() + this.conditions.delay, deliver });
    this.flush();
  }

  private flush(): void {
    clearTimeout(this.timer);
    while (!this.silent && !this.closed && this.held[0]) {
      const wait = this.held[0].due - performance.now();
      if (wait > 0) {
        this.timer = setTimeout(() => this.flush(), wait);
        return;
      }
      this.held.shift()!.deliver();
    }
  }
}
