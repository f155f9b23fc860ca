import { LRUCache } from 'lru-cache/raw';
import { performance } from '@pg-queue/common';
import { asRecoverable, type Packed, type SessionChange, unpack } from './entries.js';

const MAX_CHARACTERS = 64 * 1024 * 1024;
/** Roughly what a kept packet costs in memory beyond its text. */
const PACKET_CHARACTERS = 200;

/**
 * What a client has been sent: all of the channel up to `position`, and the entries of its own
 * server up to `number`, since a server delivers those before the channel has them.
 */
export interface Offset {
  position: string;
  server: string;
  number: number;
}

export function formatOffset({ position, server, number }: Offset): string {
  return `${position}:${server}:${number}`;
}

/** The text comes from a client. */
export function parseOffset(text: string): Offset | undefined {
  const [, position, server, number] = /^(\d{25}):(\w{16}):(\d{1,15})$/.exec(text) ?? [];
  return position ? { position, server: server!, number: Number(number) } : undefined;
}

/** The place of an entry in the channel, from its batch's id. Positions compare as text. */
export function positionOf(id: string, index = 999_999): string {
  return id + String(index).padStart(6, '0');
}

interface Kept extends Offset {
  json: string;
  at: number;
}

/** The recoverable broadcasts of all servers in the channel's order, for a while and up to a size. */
export class PacketHistory {
  /** A client whose offset is before this has missed something that is not here. */
  floor = '';
  private kept: Kept[] = [];
  /** The index of the oldest that is still kept. */
  private oldest = 0;
  private characters = 0;
  /** This server's own, by number, until they come back through the channel. */
  private readonly unconfirmed = new Map<number, string>();

  constructor(private readonly keepMs: number) {}

  addOwn(number: number, json: string): void {
    this.unconfirmed.set(number, json);
  }

  /** Any before it that have not come back were lost. */
  confirmOwn(number: number): void {
    for (const each of this.unconfirmed.keys()) {
      if (each > number) break;
      this.unconfirmed.delete(each);
    }
  }

  add(offset: Offset, json: string): void {
    this.kept.push({ ...offset, json, at: performance.now() });
    this.characters += json.length + PACKET_CHARACTERS;
  }

  trim(): void {
    const expiredAt = performance.now() - this.keepMs;
    for (let first; (first = this.kept[this.oldest]); this.oldest++) {
      if (first.at > expiredAt && this.characters <= MAX_CHARACTERS) break;
      if (first.position > this.floor) this.floor = first.position;
      this.characters -= first.json.length + PACKET_CHARACTERS;
      first.json = '';
    }
    if (this.oldest * 2 < this.kept.length) return;
    this.kept = this.kept.slice(this.oldest);
    this.oldest = 0;
  }

  /** The packets for a socket in these rooms from `after` until `now`, each ending in its offset. */
  missed(nsp: string, rooms: readonly string[], after: Offset, now: Offset): unknown[][] {
    const packets: unknown[][] = [];
    const add = (json: string, offset: Offset): void => {
      const packet = asRecoverable(unpack(JSON.parse(json) as Packed))!;
      const isIn = (room: string): boolean => rooms.includes(room);
      if (packet.nsp !== nsp || packet.except.some(isIn)) return;
      if (packet.rooms.length > 0 && !packet.rooms.some(isIn)) return;
      packets.push([...packet.data, formatOffset(offset)]);
    };
    const wasSent = (server: string, number: number): boolean =>
      server === after.server && number <= after.number;

    const start = 1 + this.kept.findLastIndex(({ position }) => position <= after.position);
    for (const { json, position, server, number } of this.kept.slice(
      Math.max(start, this.oldest),
    )) {
      if (!wasSent(server, number)) add(json, { ...after, position });
    }
    for (const [number, json] of this.unconfirmed) {
      if (!wasSent(now.server, number)) add(json, { ...now, number });
    }
    return packets;
  }
}

const MOST_SESSIONS = 1_000_000;

type Saved = NonNullable<SessionChange['session']>;

/** The sockets that have left any server and may come back. */
export class Sessions {
  private readonly saved: LRUCache<string, Saved>;

  constructor(private readonly keepMs: number) {
    this.saved = new LRUCache({
      maxSize: MOST_SESSIONS,
      sizeCalculation: () => 1,
      ttl: Math.max(1, Math.ceil(keepMs)),
    });
  }

  /** `ageMs` is how long ago the change was made. */
  apply({ nsp, pid, session }: SessionChange, ageMs: number): void {
    const ttl = Math.ceil(this.keepMs - ageMs);
    if (session && ttl > 0) this.saved.set(pid + nsp, session, { ttl });
    else this.saved.delete(pid + nsp);
  }

  get(nsp: string, pid: string): Saved | undefined {
    const session = this.saved.get(pid + nsp);
    return session?.pid === pid ? session : undefined;
  }

  trim(): void {
    this.saved.purgeStale();
  }
}
