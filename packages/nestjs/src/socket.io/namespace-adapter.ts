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
import type { ClusterLink, Member } from './cluster-link.js';
import { eventPacket, isRecoverable, type Packet } from './entries.js';
import { formatOffset, type Offset } from './packet-history.js';

const LOCAL = Adapter.prototype;

/**
 * One namespace's adapter. The cluster adapter would act on its own sockets only after an await.
 * This one does so at once, so that calls take effect in the order in which they were made.
 */
export class NamespaceAdapter extends ClusterAdapterWithHeartbeat implements Member {
  /** The sockets that are restored and not yet connected, with what they have been sent. */
  private readonly restoring = new Map<string, Offset>();
  private closing?: Promise<void>;

  constructor(
    private readonly namespace: Namespace,
    private readonly link: ClusterLink,
  ) {
    super(namespace, {});
    link.join(namespace.name, this);
    namespace.on('connect', (socket) => this.finishRestoring(socket));
  }

  receive(entry: ClusterMessage | ClusterResponse, offset: string): void {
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
    this.link.sendOrLog(message);
    return Promise.resolve('');
  }

  protected doPublishResponse(_requester: string, response: ClusterResponse): Promise<void> {
    this.link.sendOrLog(response);
    return Promise.resolve();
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

function encoded({ rooms, except = new Set(), flags = {} }: BroadcastOptions): {
  rooms: Room[];
  except: Room[];
  flags: NonNullable<BroadcastOptions['flags']>;
} {
  return { rooms: [...rooms], except: [...except], flags };
}
