import { openSync, readdirSync, readFileSync, writeSync } from 'node:fs';
import { join, parse } from 'node:path';
import type { Entry, Stamped } from './entries.js';

/** Milliseconds on the machine's monotonic clock, which all its processes share. */
export function now(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

const STALL_MS = 1000;

/**
 * One process's part of the ledger: a file that it only appends to. The kernel has each line
 * before `write` returns, so `kill -9` loses none, and no fault of Postgres can touch it.
 */
export class Ledger {
  private readonly file: number;

  constructor(folder: string, name: string) {
    this.file = openSync(join(folder, `${name}.jsonl`), 'a');
  }

  write(entry: Entry): void {
    writeSync(this.file, `[${now()},${JSON.stringify(entry)}]\n`);
  }

  note(topic: string, subject: string, value?: unknown): void {
    this.write({ type: 'note', topic, subject, value });
  }

  /** A busy machine freezes processes too. Records that as a fault, until the result is called. */
  recordStalls(victim: string): () => void {
    let last = now();
    const timer = setInterval(() => {
      const from = last;
      last = now();
      if (last - from < STALL_MS) return;
      this.write({ type: 'fault', kind: 'stall', victim, from, dispossesses: true });
    }, 100).unref();
    return () => clearInterval(timer);
  }
}

/** Every entry, each process's in the order of writing. */
export function readLedger(folder: string): Stamped[] {
  return readdirSync(folder).flatMap((file) => {
    const process = parse(file).name;
    // What follows the last line break is empty, or a write that a kill cut short.
    const lines = readFileSync(join(folder, file), 'utf8').split('\n').slice(0, -1);
    return lines.map((line) => {
      const [at, entry] = JSON.parse(line) as [number, Entry];
      return Object.assign(entry, { at, process });
    });
  });
}
