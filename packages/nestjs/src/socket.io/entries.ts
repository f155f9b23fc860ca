import { isAnyArrayBuffer } from 'node:util/types';
import {
  type BroadcastFlags,
  type BroadcastOptions,
  type ClusterMessage,
  type ClusterResponse,
  MessageType,
  type Room,
  type Session,
} from 'socket.io-adapter';
import { MAX_JSON_DEPTH, PgQueueError } from '@pg-queue/common';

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

/** The sender of a `PgIoEmitter`'s entries. socket.io knows by this name that it answers no request. */
export const EMITTER = 'emitter';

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
  entries: Packed[];
}

// An entry travels as JSON, as it does to a client, which also takes binary data. That becomes
// base64, and a list beside the entry says where, so no text can be mistaken for it.

type Path = (string | number)[];
type Container = Record<string | number, unknown>;
export type Packed = [entry: unknown, ...places: ['binary', ...Path][]];

/** It changes nothing in the entry, and copies only the objects on the way to binary data. */
export function pack(entry: Entry): Packed {
  const places: ['binary', ...Path][] = [];
  const path: Path = [];

  function visit(value: unknown): unknown {
    if (typeof value !== 'object' || value === null) return value;
    if (isAnyArrayBuffer(value)) return visit(new Uint8Array(value));
    if (ArrayBuffer.isView(value)) {
      places.push(['binary', ...path]);
      return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('base64');
    }
    if ('toJSON' in value) return value;
    if (path.length > MAX_JSON_DEPTH) {
      const message = `The payload refers to itself, or is nested more than ${MAX_JSON_DEPTH} deep.`;
      throw new PgQueueError('INVALID_PAYLOAD', message);
    }
    const isList = Array.isArray(value);
    let copy: Container | undefined;
    for (const key of isList ? value.keys() : Object.keys(value)) {
      const item = (value as Container)[key];
      path.push(key);
      const replaced = visit(item);
      path.pop();
      if (Object.is(replaced, item)) continue;
      copy ??= (isList ? [...(value as unknown[])] : { ...value }) as Container;
      copy[key] = replaced;
    }
    return copy ?? value;
  }

  return [visit(entry), ...places];
}

/** It puts the binary data back in place, so give it a parsed copy of its own. */
export function unpack([entry, ...places]: Packed): Entry {
  for (const [, ...path] of places) {
    const holder = path.slice(0, -1).reduce<unknown>(own, entry) as Container;
    holder[path.at(-1)!] = Buffer.from(own(holder, path.at(-1)!) as string, 'base64');
  }
  return entry as Entry;
}

/** A path must not lead into a prototype. */
function own(holder: unknown, key: string | number): unknown {
  if (Object.hasOwn(holder as Container, key)) return (holder as Container)[key];
  throw new PgQueueError('INVALID_PAYLOAD', 'A message names a value that it does not have.');
}

export function encoded({ rooms, except = new Set(), flags = {} }: BroadcastOptions): {
  rooms: Room[];
  except: Room[];
  flags: NonNullable<BroadcastOptions['flags']>;
} {
  return { rooms: [...rooms], except: [...except], flags };
}
