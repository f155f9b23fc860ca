import { randomBytes } from 'node:crypto';
import { fitsIn } from '@pg-queue/common';
import { type ChannelEvent, gap } from './channel.js';
import { MAX_KEY_PREFIX_BYTES, MAX_NOTIFICATION_BYTES } from './payload.js';

/** The most that Postgres takes in one notification. */
export const POSTGRES_PAYLOAD_BYTES = 7999;

/** The code of the control character that starts every piece. */
export const PIECE_MARK = 1;

// The id and number also make each piece unique, so that Postgres merges none of them.
const PREFIX = `${String.fromCharCode(PIECE_MARK)}pgq:`;
const HEADER = new RegExp(`^${PREFIX}([0-9a-f]{16}):(\\d{1,3})/(\\d{1,3}):`);
const PIECE_BYTES = POSTGRES_PAYLOAD_BYTES - 32;
const MAX_JOINED_BYTES = MAX_NOTIFICATION_BYTES + MAX_KEY_PREFIX_BYTES;

/** The notifications that carry `text`. Text that looks like a piece is wrapped in a real one. */
export function toPieces(text: string): string[] {
  if (fitsIn(text, POSTGRES_PAYLOAD_BYTES) && !text.startsWith(PREFIX)) return [text];
  const bytes = Buffer.from(text);
  const parts: string[] = [];
  for (let start = 0, end; start < bytes.length; start = end) {
    end = Math.min(start + PIECE_BYTES, bytes.length);
    while (continuesCharacter(bytes[end])) end--;
    parts.push(bytes.toString('utf8', start, end));
  }
  const id = randomBytes(8).toString('hex');
  return parts.map((part, index) => `${PREFIX}${id}:${index + 1}/${parts.length}:${part}`);
}

function continuesCharacter(byte = 0): boolean {
  return (byte & 0b1100_0000) === 0b1000_0000;
}

interface Unfinished {
  channel: string;
  id: string;
  parts: string[];
  bytes: number;
}

/**
 * Turns one connection's notifications into events. A transaction's notifications arrive together
 * and in order, so at most one payload is ever unfinished, and anything out of step is a gap.
 */
export class PieceJoiner {
  private unfinished?: Unfinished;

  constructor(private readonly emit: (event: ChannelEvent) => void) {}

  add(channel: string, payload: string): void {
    const header = payload.charCodeAt(0) === PIECE_MARK ? HEADER.exec(payload) : null;
    if (header) return this.addPiece(channel, payload, header);
    if (this.unfinished) this.abandon();
    this.emit({ type: 'message', channel, payload });
  }

  private addPiece(channel: string, piece: string, header: RegExpExecArray): void {
    const [{ length }, id = '', number, count] = header;
    if (this.unfinished?.id !== id || this.unfinished.channel !== channel) this.abandon();
    const whole = (this.unfinished ??= { channel, id, parts: [], bytes: 0 });
    const part = piece.slice(length);
    whole.bytes += Buffer.byteLength(part);
    if (whole.parts.push(part) !== Number(number) || whole.bytes > MAX_JOINED_BYTES) {
      this.abandon();
    } else if (number === count) {
      this.unfinished = undefined;
      this.emit({ type: 'message', channel, payload: whole.parts.join('') });
    }
  }

  private abandon(): void {
    if (!this.unfinished) return;
    const { channel } = this.unfinished;
    this.unfinished = undefined;
    this.emit(gap(channel, 'invalid'));
  }
}
