import {
  type BroadcastFlags,
  type ClusterMessage,
  type ClusterResponse,
  MessageType,
  type Session,
} from 'socket.io-adapter';
import type { RichJson } from '../notifications/rich-json.js';

export interface Packet {
  type: number;
  id?: number;
  data: unknown[];
}

/** A broadcast that a client may get late, after it has reconnected. */
export interface Recoverable {
  nsp: string;
  rooms: string[];
  except: string[];
  data: unknown[];
}

const EVENT_PACKET = 2;

/** socket.io does not recover a packet that is volatile or wants an acknowledgement. */
export function isRecoverable(packet: Packet, flags: BroadcastFlags | undefined): boolean {
  return packet.type === EVENT_PACKET && packet.id === undefined && flags?.volatile === undefined;
}

export function eventPacket(data: unknown[]): Packet {
  return { type: EVENT_PACKET, data };
}

export function asRecoverable(entry: Entry): Recoverable | undefined {
  if (entry.type !== MessageType.BROADCAST || entry.data.requestId !== undefined) return undefined;
  const packet = entry.data.packet as Packet;
  const { rooms, except, flags } = entry.data.opts;
  if (!isRecoverable(packet, flags)) return undefined;
  return { nsp: entry.nsp, rooms, except, data: packet.data };
}

/** The state of a socket that has gone, or only its private id once it is back. */
export interface SessionChange {
  type: 'session';
  nsp: string;
  pid: string;
  session?: Omit<Session, 'missedPackets'>;
}

/** What one server tells the others. */
export type Entry = ClusterMessage | ClusterResponse | SessionChange;

/** One message of the stored channel. A server numbers its entries from 1, and `first` is the first one here. */
export interface Batch {
  server: string;
  first: number;
  entries: RichJson[];
}
