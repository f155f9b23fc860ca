import { randomBytes } from 'node:crypto';
import { clearTimeout, performance, setTimeout } from '@pg-queue/common';
import { parseStored } from '../../model/codec.js';
import { Claim } from '../ownership/claim.js';
import { type HandOver, offerSlots } from './calls.js';
import type { ClaimerDependencies, Roster } from './claimer.js';

/** Offers pay only where jobs come one by one, which a worker concludes from this many claims. */
const SINGLE_CLAIMS = 8;
/** A queue that has proved not to be plain is tried again after this many more. */
const CLAIMS_AFTER_REFUSAL = 100;
/** If the process freezes, each offer can strand a job. So it makes those that it expects to be taken this soon. */
const HORIZON_MS = 100;
const [FEWEST_OFFERS, MOST_OFFERS] = [2, 16];
/** An offer expires after 3 s. Withdrawing it sooner also hands back a job that was never heard of. */
const WITHDRAW_MS = 2000;
/** After this long without a job, a queue costs no more statements. */
const IDLE_MS = 60_000;
const TOKEN_LENGTH = 16;

interface OfferingWorker {
  /** How many handed jobs would start at once, or undefined while it has other jobs to claim. */
  room(): number | undefined;
  roster(): Roster | undefined;
  accept(claim: Claim, job: HandOver[1], size: number): void;
}

/**
 * The free slots that one worker offers to enqueues; see hand-over.sql. Each offer is a claim whose reply
 * is yet to come, as a notification. Closing it here makes it an unheard claim: whatever was handed over under
 * its ticket never starts here, and goes back with no attempt spent.
 */
export class Offers {
  /** By token, oldest first. */
  private readonly open = new Map<string, Claim>();
  /** The first ticket that is closed here, and may still be offered in the database. */
  private withdrawn?: number;
  private singleClaims = 0;
  private lastJobAt = 0;
  private offeredAt = 0;
  private heardSinceOffer = 0;
  private timer?: NodeJS.Timeout;
  /** The statement under way. */
  private sending?: Promise<void>;

  constructor(
    private readonly queue: string,
    private readonly worker: OfferingWorker,
    private readonly deps: ClaimerDependencies,
  ) {}

  afterClaim(taken: number): void {
    if (taken > MOST_OFFERS) this.singleClaims = 0;
    if (taken !== 1) return;
    this.singleClaims++;
    this.lastJobAt = performance.now();
  }

  /** Call whenever the worker's room may have changed. */
  update(): void {
    if (this.open.size === 0 && this.withdrawn === undefined && !this.isWorthwhile) return;
    const room = this.worker.room();
    if (room === 0) this.close();
    if (this.sending) return;
    const count = room && this.isWorthwhile ? this.missing(room) : 0;
    if (count === 0 && this.withdrawn === undefined) return;
    this.sending = this.send(count).then(() => {
      this.sending = undefined;
      this.update();
    });
  }

  withdraw(): void {
    this.close();
    this.update();
  }

  async idle(): Promise<void> {
    while (this.sending) await this.sending;
  }

  /** Takes the text of a hand-over, and says whether it was for one of these offers. */
  receive(text: string): boolean {
    const token = text.slice(0, TOKEN_LENGTH);
    const claim = this.open.get(token);
    if (!claim) return false;
    this.open.delete(token);
    const [now, job, largePayload = job[4]] = parseStored(text.slice(TOKEN_LENGTH)) as HandOver;
    job[4] = largePayload;
    claim.claimedAtMicros = now;
    claim.sentAt = claim.receivedAt = this.lastJobAt = performance.now();
    this.heardSinceOffer++;
    this.worker.accept(claim, job, text.length);
    return true;
  }

  private get isWorthwhile(): boolean {
    return this.singleClaims >= SINGLE_CLAIMS && performance.now() - this.lastJobAt < IDLE_MS;
  }

  /** How many offers to add. Waiting until few are left lets one statement make several. */
  private missing(room: number): number {
    if (!this.deps.lease.hearsHandOvers) return 0;
    const expected = (this.heardSinceOffer * HORIZON_MS) / (performance.now() - this.offeredAt);
    const wanted = Math.min(room, MOST_OFFERS, Math.max(FEWEST_OFFERS, Math.ceil(expected)));
    return this.open.size > wanted / 4 ? 0 : wanted - this.open.size;
  }

  /** Closes the offers that were made before this time. */
  private close(before = Infinity): void {
    for (const [token, claim] of this.open) {
      if (claim.sentAt >= before) break;
      this.open.delete(token);
      claim.close();
      this.withdrawn = Math.min(claim.ticket, this.withdrawn ?? Infinity);
    }
  }

  private watchOldest(): void {
    clearTimeout(this.timer);
    const [oldest] = this.open.values();
    if (!oldest) return;
    const withdrawOld = (): void => {
      this.close(performance.now() - WITHDRAW_MS);
      this.watchOldest();
      this.update();
    };
    this.timer = setTimeout(withdrawOld, oldest.sentAt + WITHDRAW_MS + 1 - performance.now());
    this.timer.unref();
  }

  private async send(count: number): Promise<void> {
    const { database, connection, lease, wakeUps } = this.deps;
    const { queue, withdrawn } = this;
    const { term } = lease;
    this.withdrawn = undefined;
    if (!term) return;
    term.hasOffered = true;
    const tokens = Array.from({ length: count }, () => randomBytes(12).toString('base64url'));
    for (const token of tokens) this.open.set(token, new Claim(term, queue));
    this.offeredAt = performance.now();
    this.heardSinceOffer = 0;
    this.watchOldest();
    const known = term.knownClaims();
    const roster = this.worker.roster();
    try {
      const made = await database.call(
        offerSlots,
        {
          ...{ ...known, queue, tokens, withdrawn: withdrawn ?? null },
          ticket: Number(known.lastTicket) - count + 1,
          sender: wakeUps.sender,
          channel: connection.secretChannel,
          maxAttempts: roster?.options.maxAttempts ?? null,
          keepMs: roster?.options.keepFor ?? null,
          version: roster?.options.version ?? null,
          kinds: roster?.kinds ?? null,
          byKind: roster?.byKind ?? null,
        },
        // A job that is handed over after `close` waits for this, so it must not wait for the pool.
        { spare: connection },
      );
      if (made === count) return;
      this.singleClaims = -CLAIMS_AFTER_REFUSAL;
      this.close();
    } catch {
      // Claims go on as before, and log what is wrong. The poll withdraws as well, and keeps trying.
      this.singleClaims = 0;
      this.close();
      this.withdrawn = undefined;
      this.deps.onUnheardClaim();
    }
  }
}
