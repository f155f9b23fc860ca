import { isOld, isSettled } from './entry.js';
import type { Call, CallRequest, JournalHost, WaitRequest } from './journal-calls.js';

/** How often a run asks for answers, in case the notification of one was lost. */
export const POLL_MS = 500;

const namesOf = (request: CallRequest): string[] => (request as WaitRequest).names ?? [];

/** A run's waits, and its steps between their own attempts. It finds the one whose answer came first. */
export class Waits extends Set<Call> {
  private isLooking = false;
  /** An answer that was asked for before this is out of date. */
  private staleBefore = -Infinity;

  constructor(
    private readonly host: JournalHost,
    /** The run's other calls that have no outcome yet. */
    private readonly others: () => Call[],
  ) {
    super();
  }

  /** Those that may be answered now. */
  live(): Call[] {
    const phase = this.host.phase();
    return [...this].filter((call) => call.phase === phase && !this.givesWay(call));
  }

  hasOneInside(step: Call): boolean {
    for (const { parent } of this)
      for (let outer = parent; outer; outer = outer.parent) if (outer === step) return true;
    return false;
  }

  /** The losers of its race cannot be seen, so any receive that is no older may be inside one. */
  doubtRivalsOf(winner: Call, turn: number): void {
    for (const call of [...this.others(), ...this])
      if (call.request.kind === 'receive' && call.turn >= winner.turn) call.doubtedAt ??= turn;
  }

  /**
   * A receive that may have lost leaves a message to a newer one, and to whatever may lead to a newer one. It
   * may also still be awaited, so it takes the message once nothing else is, or in a race.
   */
  private givesWay({ doubtedAt, request }: Call): boolean {
    if (doubtedAt === undefined) return false;
    return [...this.others(), ...this].some((other) => {
      if (other.turn < doubtedAt || !other.isWanted || other.request === request) return false;
      if (other.request.kind !== 'receive') return !other.isRaced && !this.hasOneInside(other);
      return namesOf(request).every((name) => namesOf(other.request).includes(name));
    });
  }

  /** Asks for the answers that are not known. Says whether the choice among the waits must wait for `onEnd`. */
  look(now: number, onNone: (call: Call) => void, onEnd: () => void): boolean {
    if (this.isLooking || this.size === 0) return this.isLooking;
    const live = this.live();
    // A message that came before a timer ran out must not lose to it.
    for (const { entry } of live)
      if ((entry.dueAt ?? Infinity) <= now)
        this.staleBefore = Math.max(this.staleBefore, entry.dueAt!);
    // Children that have ended since an answer was found come after it.
    const hasOffer = live.some(({ offer }) => offer);
    const stale = live.filter(
      ({ request, offer, lookedAt }) =>
        (request.kind === 'receive' || (request.kind === 'children' && !hasOffer)) &&
        !offer &&
        (lookedAt < this.staleBefore || lookedAt + POLL_MS <= now),
    ) as Call<WaitRequest>[];
    if (stale.length === 0) return false;
    const looks = stale.map(async (call) => {
      call.lookedAt = now;
      const offer = await call.request.look?.(call.entry);
      if (!this.has(call)) return;
      call.offer = offer;
      if (!offer && (call.entry.dueAt ?? Infinity) > now) onNone(call);
    });
    void Promise.all(looks)
      .catch((error: unknown) => this.host.abort(error))
      .then(() => {
        this.isLooking = false;
        onEnd();
      });
    return (this.isLooking = true);
  }

  /** Has those look again that were offered this message, or with none given, nothing. */
  forgetOffers(takes?: string): void {
    for (const call of this)
      if (takes ? call.offer?.takes === takes : !call.offer) forgetOffer(call);
  }

  /** Of the waits and these answered calls, the one whose answer came first. */
  first(now: number, answered: Call[]): Call | undefined {
    let first: Call | undefined;
    let firstAt = Infinity;
    for (const call of [...answered, ...this.live()]) {
      const at = answeredAt(call, now);
      // A receive that lost a race in a way that cannot be seen must not take the next one's message.
      const isRival = call.offer?.takes && call.offer.takes === first?.offer?.takes;
      if (isRival ? call.turn > (first as Call).turn : at < firstAt)
        [first, firstAt] = [call, Math.min(at, firstAt)];
    }
    return first;
  }
}

export function forgetOffer(call: Call): void {
  call.offer = undefined;
  call.lookedAt = -Infinity;
}

/** When the call's answer came, or infinity if it has none. */
function answeredAt({ entry, offer }: Call, now: number): number {
  // The engine before the journal gave a step's result ahead of any wait's.
  const isAhead = isOld(entry) && entry.kind === 'step' && !entry.failures;
  if (isSettled(entry)) return (entry.savedAt ?? 0) - (isAhead ? now : 0);
  const dueAt = entry.dueAt ?? Infinity;
  return Math.min(offer?.at ?? Infinity, dueAt <= now ? dueAt : Infinity);
}
