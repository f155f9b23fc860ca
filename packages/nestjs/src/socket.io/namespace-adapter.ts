import type { Namespace, Socket } from 'socket.io';
import {
  Adapter,
  type BroadcastOptions,
  ClusterAdapterWithHeartbeat,
  type ClusterMessage,
  type ClusterResponse,
  MessageType,
  type Room,
  type Session,
} from 'socket.io-adapter';
import { settlesWithin } from '@pg-queue/common';
import type { ClusterLink, Member } from './cluster-link.js';
import { EMITTER, encoded, eventPacket, isRecoverable, type Packet } from './entries.js';
import { formatOffset, type Offset } from './recovery.js';
import { Peers } from './peers.js';

const LOCAL = Adapter.prototype;
/** socket.io's default for a request to other servers. */
const REQUEST_MS = 5000;
/** A namespace that is made while the database is away takes clients after this long. */
const LONGEST_GREETING_MS = 1000;

/**
 * One namespace's adapter. The cluster adapter would act on its own sockets only after an await.
 * This one does so at once, so that calls take effect in the order in which they were made.
 */
export class NamespaceAdapter extends ClusterAdapterWithHeartbeat implements Member {
  /** The sockets that are restored and not yet connected, with what they have been sent. */
  private readonly restoring = new Map<string, Offset>();
  private readonly peers: Peers;
  /** Set for the `serverCount` that socket.io calls right after `broadcastWithAck`. */
  private answeringServers?: Promise<number>;
  private closing?: Promise<void>;

  constructor(
    private readonly namespace: Namespace,
    private readonly link: ClusterLink,
  ) {
    // `Peers` decides which servers are gone.
    super(namespace, { heartbeatTimeout: Infinity });
    link.join(namespace.name, this);
    this.peers = new Peers({
      greet: () => {
        if (!this.closing) this.publish({ type: MessageType.INITIAL_HEARTBEAT });
        return link.echo();
      },
      isAlone: () => link.isAlone,
      forget: (uid) => this.receive({ type: MessageType.ADAPTER_CLOSE, uid, nsp: namespace.name }),
    });
    // A client that is told it is connected must get what the other servers send, and be found by them.
    const isOpen = link.started.then(() => settlesWithin(this.peers.greeted, LONGEST_GREETING_MS));
    namespace.use((_, next) => void isOpen.then(() => next()));
    namespace.on('connect', (socket) => this.finishRestoring(socket));
  }

  /** `Peers` has greeted the other servers. */
  override init(): void {}

  receive(entry: ClusterMessage | ClusterResponse, offset?: string): void {
    if (entry.uid !== EMITTER) this.peers.hear(entry.uid, entry.type === MessageType.ADAPTER_CLOSE);
    this.onMessage(entry as ClusterMessage, offset);
  }

  /** Unlike `disconnect`, this makes a client reconnect by itself. */
  dropClients(): void {
    for (const socket of this.namespace.sockets.values()) socket.conn.close();
  }

  /** It throws at once, as `emit` does for a payload that cannot be encoded. */
  override broadcast(packet: Packet, opts: BroadcastOptions): Promise<void> {
    if (!opts.flags?.local) {
      const data = { packet, opts: encoded(opts) };
      this.link.send({
        type: MessageType.BROADCAST,
        uid: this.uid,
        nsp: this.namespace.name,
        data,
      });
    }
    if (this.link.recovers && isRecoverable(packet, opts.flags)) {
      packet.data.push(formatOffset(this.link.offset));
    }
    LOCAL.broadcast.call(this, packet, opts);
    return Promise.resolve();
  }

  override broadcastWithAck(...args: Parameters<Adapter['broadcastWithAck']>): void {
    super.broadcastWithAck(...args);
    const { local, timeout = REQUEST_MS } = args[1].flags ?? {};
    this.answeringServers = local
      ? Promise.resolve(1)
      : Promise.all([this.peers.check(), this.peers.learn(timeout)]).then(() =>
          super.serverCount(),
        );
    queueMicrotask(() => (this.answeringServers = undefined));
  }

  override serverCount(): Promise<number> {
    const { answeringServers } = this;
    this.answeringServers = undefined;
    return answeringServers ?? super.serverCount();
  }

  override async fetchSockets(opts: BroadcastOptions): Promise<unknown[]> {
    if (!opts.flags?.local) await this.beforeRequest(opts.flags?.timeout);
    return super.fetchSockets(opts);
  }

  override async serverSideEmit(packet: unknown[]): Promise<unknown> {
    const ack = packet.at(-1) as (error: unknown, responses: unknown[]) => void;
    try {
      const joining = typeof ack === 'function' && this.beforeRequest();
      if (joining) await joining;
    } catch (error) {
      return ack(error, []);
    }
    return super.serverSideEmit(packet);
  }

  override addSockets(opts: BroadcastOptions, rooms: Room[]): Promise<void> {
    const data = { opts: encoded(opts), rooms };
    if (!opts.flags?.local) this.publish({ type: MessageType.SOCKETS_JOIN, data });
    return Promise.resolve(LOCAL.addSockets.call(this, opts, rooms));
  }

  override delSockets(opts: BroadcastOptions, rooms: Room[]): Promise<void> {
    const data = { opts: encoded(opts), rooms };
    if (!opts.flags?.local) this.publish({ type: MessageType.SOCKETS_LEAVE, data });
    return Promise.resolve(LOCAL.delSockets.call(this, opts, rooms));
  }

  override disconnectSockets(opts: BroadcastOptions, close: boolean): Promise<void> {
    const data = { opts: encoded(opts), close };
    if (!opts.flags?.local) this.publish({ type: MessageType.DISCONNECT_SOCKETS, data });
    return Promise.resolve(LOCAL.disconnectSockets.call(this, opts, close));
  }

  override persistSession(session: Omit<Session, 'missedPackets'>): void {
    this.link.sendOrLog({ type: 'session', nsp: this.namespace.name, pid: session.pid, session });
  }

  override async restoreSession(pid: string, offset: string): Promise<Session> {
    const restored = await this.link.restore(this.namespace.name, pid, offset);
    // socket.io takes null for "not found", though its types do not say so.
    if (!restored) return null as never;
    this.restoring.set(restored[0].sid, restored[1]);
    return restored[0];
  }

  override delAll(id: string): void {
    this.restoring.delete(id);
    super.delAll(id);
  }

  // eslint-disable-next-line @typescript-eslint/no-misused-promises -- socket.io awaits it.
  override close(): Promise<void> {
    if (this.closing) return this.closing;
    super.close();
    return (this.closing = this.link.leave(this.namespace.name, this));
  }

  protected doPublish(message: ClusterMessage): Promise<string> {
    if (message.type === MessageType.HEARTBEAT) this.peers.checkOverdue();
    this.link.sendOrLog(message);
    return Promise.resolve('');
  }

  protected doPublishResponse(_requester: string, response: ClusterResponse): Promise<void> {
    this.link.sendOrLog(response);
    return Promise.resolve();
  }

  /**
   * A request waits for the answers of all known servers. So a new server must first know them, and
   * one that was killed must be found out. Gives a promise only if the request has to wait.
   */
  private beforeRequest(timeoutMs = REQUEST_MS): Promise<void> | undefined {
    if (this.peers.areKnown) return void this.peers.check();
    return settlesWithin(this.peers.learn(timeoutMs), timeoutMs).then((inTime) => {
      if (!inTime) throw new Error('timeout reached: the other servers are not known yet');
      void this.peers.check();
    });
  }

  /** No broadcast reaches a restored socket while its middlewares run. */
  private finishRestoring({ id, rooms }: Socket): void {
    const after = this.restoring.get(id);
    if (!after) return;
    this.restoring.delete(id);
    for (const data of this.link.missed(this.namespace.name, [...rooms], after)) {
      LOCAL.broadcast.call(this, eventPacket(data), { rooms: new Set([id]) });
    }
  }
}
