import { LRUCache } from 'lru-cache/raw';
import { filter, firstValueFrom, Subject, Subscription, takeUntil, timer } from 'rxjs';
import type { Session } from 'socket.io-adapter';
import {
  describeFailure,
  type Logger,
  messageOf,
  performance,
  RetryLog,
  settlesWithin,
} from '@pg-queue/common';
import {
  type EventOf,
  FIRST_ID,
  type Notifier,
  type StoredChannel,
  timeOf,
} from '@pg-queue/notifier';
import { asRecoverable, type Batch, type Entry, type SessionChange, unpack } from './entries.js';
import { Outgoing } from './outgoing.js';
import {
  formatOffset,
  type Offset,
  PacketHistory,
  parseOffset,
  positionOf,
  Sessions,
} from './recovery.js';

/** How long a returning client waits for its session, which its last server may still be writing. */
const SESSION_WAIT_MS = 1000;
const CLOSE_MS = 2000;
const TRIM_MS = 10_000;
/** A server that is alive sends a heartbeat several times as often. */
const LONGEST_QUIET_MS = 30_000;

type LinkChannel = StoredChannel<Batch, string>;

/** What a link needs of a namespace's adapter. */
export interface Member {
  receive(entry: Exclude<Entry, SessionChange>, offset: string): void;
  /** Its clients have missed packets. */
  dropClients(): void;
  close(): unknown;
}

/** One socket.io server's place in the stored channel that all servers share. */
export class ClusterLink {
  /** Resolves once it gets all that the other servers send. */
  readonly started: Promise<void>;
  private readonly members = new Map<string, Member>();
  private readonly outgoing: Outgoing;
  /** The number of the entry that each server should send next. */
  private readonly expected = new LRUCache<string, number>({ max: 10_000 });
  private readonly recovery?: { history: PacketHistory; sessions: Sessions };
  private readonly subscription = new Subscription();
  private readonly progress = new Subject<void>();
  private position = positionOf(FIRST_ID);
  /** What was stored up to this id, before this server came, only fills its history. */
  private pastUntil = FIRST_ID;
  /** The id of the last batch that another server has sent since this one came. */
  private lastOfOthers = FIRST_ID;
  private lastOwn = FIRST_ID;
  private trimmedAt = performance.now();

  constructor(
    private readonly notifier: Notifier,
    private readonly channel: LinkChannel,
    private readonly logger: Logger,
    recoveryMs: number | undefined,
  ) {
    const store = (batch: string): Promise<void> =>
      this.started.then(() => notifier.notify(channel, batch));
    this.outgoing = new Outgoing(store, logger);
    if (recoveryMs !== undefined) {
      this.recovery = {
        history: new PacketHistory(channel.keepFor),
        sessions: new Sessions(recoveryMs),
      };
    }
    this.subscription.add(() => this.progress.complete());
    this.started = this.start();
  }

  /** What this server's clients have been sent by now. */
  get offset(): Offset {
    const past = positionOf(this.pastUntil);
    const position = this.position > past ? this.position : past;
    return { position, server: this.outgoing.server, number: this.outgoing.count };
  }

  /** Whether no other server had sent anything for long, when this one's last batch was stored. */
  get isAlone(): boolean {
    const others = Math.max(timeOf(this.pastUntil), timeOf(this.lastOfOthers));
    return timeOf(this.lastOwn) - others > LONGEST_QUIET_MS;
  }

  get recovers(): boolean {
    return this.recovery !== undefined;
  }

  join(nsp: string, member: Member): void {
    this.members.set(nsp, member);
  }

  /** Resolves when its last entries are stored. The link ends with its last member. */
  async leave(nsp: string, member: Member): Promise<void> {
    if (this.members.get(nsp) === member) this.members.delete(nsp);
    await settlesWithin(this.outgoing.idle(), CLOSE_MS);
    if (this.members.size > 0) return;
    this.outgoing.stop();
    this.subscription.unsubscribe();
  }

  send(entry: Entry): void {
    const json = this.outgoing.add(entry);
    if (this.recovery && !this.outgoing.isDropping && asRecoverable(entry)) {
      this.recovery.history.addOwn(this.outgoing.count, json);
    }
  }

  /** For an entry whose sender could do nothing about an error. */
  sendOrLog(entry: Entry): void {
    try {
      this.send(entry);
    } catch (error) {
      this.logger.error(`A socket.io message did not reach the other servers: ${messageOf(error)}`);
    }
  }

  /** Resolves when all that this server has sent by now has come back, or the link has ended. */
  async echo(): Promise<void> {
    const { count } = this.outgoing;
    const isBack = (): boolean => (this.expected.get(this.outgoing.server) ?? 1) > count;
    if (!isBack()) await firstValueFrom(this.progress.pipe(filter(isBack)), { defaultValue: 0 });
  }

  /** The session with all that its client has missed until `until`, unless some of that is unknown. */
  async restore(
    nsp: string,
    pid: string,
    text: string,
  ): Promise<[Session, until: Offset] | undefined> {
    const after = parseOffset(text);
    if (!after || !this.recovery) return undefined;
    const { history, sessions } = this.recovery;
    // Until all that the client has been sent is here, it would get some again, and the session may be an older one.
    const isKnown = (): boolean =>
      (this.expected.get(after.server) ?? 1) > after.number &&
      this.position >= after.position &&
      this.position >= positionOf(this.pastUntil) &&
      sessions.get(nsp, pid) !== undefined;
    if (!isKnown()) {
      const known = this.progress.pipe(filter(isKnown), takeUntil(timer(SESSION_WAIT_MS)));
      await firstValueFrom(known, { defaultValue: undefined });
    }
    if (!isKnown()) return undefined;
    const session = sessions.get(nsp, pid)!;
    // A session serves once. Later it would put the socket back into rooms that it has left.
    const used: SessionChange = { type: 'session', nsp, pid };
    sessions.apply(used, 0);
    this.sendOrLog(used);
    if (after.position < history.floor) return undefined;
    return [{ ...session, missedPackets: this.missed(nsp, session.rooms, after) }, this.offset];
  }

  missed(nsp: string, rooms: readonly string[], after: Offset): unknown[][] {
    return this.recovery!.history.missed(nsp, rooms, after, this.offset);
  }

  private async start(): Promise<void> {
    const { notifier, channel, subscription } = this;
    const end = (): void => {
      this.outgoing.stop();
      subscription.unsubscribe();
      // Nest does not close a server under `forceCloseConnections`, and its timers would go on.
      for (const member of this.members.values()) member.close();
    };
    subscription.add(notifier.state$.subscribe({ complete: end }));
    const failures = new RetryLog('Joining the other socket.io servers', this.logger);
    const join = async (): Promise<void> => {
      this.pastUntil = await notifier.lastId(channel);
      const after = this.recovery ? 'start' : this.pastUntil;
      const events = notifier.listenUntilClosed(channel, { after });
      subscription.add(events.subscribe((event) => this.receive(event)));
      await notifier.ready(channel);
    };
    await failures.persist(join, () => !subscription.closed);
  }

  private receive(event: EventOf<LinkChannel>): void {
    const isPast = event.id <= this.pastUntil;
    if (event.type === 'message') this.receiveBatch(event.id, event.payload, isPast);
    else if (isPast && event.reason !== 'lost') this.raiseFloor(positionOf(event.id));
    else {
      // After lost commits, ids may go on from further back.
      if (isPast) this.pastUntil = event.id;
      this.noteLoss(event.id, event.reason);
    }
    this.position = positionOf(event.id);
    this.recovery?.history.trim();
    if (performance.now() - this.trimmedAt > TRIM_MS) {
      this.trimmedAt = performance.now();
      this.recovery?.sessions.trim();
    }
    this.progress.next();
  }

  private receiveBatch(id: string, { server, first, entries }: Batch, isPast: boolean): void {
    const expected = this.expected.get(server) ?? first;
    // Its sender did not hear that it was stored, and repeated it.
    if (first < expected) return;
    this.expected.set(server, first + entries.length);
    const isOwn = server === this.outgoing.server;
    if (isOwn) this.lastOwn = id;
    else this.lastOfOthers = id;
    if (first > expected) {
      this.raiseFloor(positionOf(id, 0));
      if (!isPast && !isOwn) this.noteLoss(id, 'dropped by their sender');
    }
    const { recovery } = this;
    if (isOwn && !recovery) return;
    if (isOwn) recovery?.history.confirmOwn(first + entries.length - 1);
    for (const [index, packed] of entries.entries()) {
      const number = first + index;
      // Delivery changes the parsed entry, so the history keeps its text.
      const json = recovery && asRecoverable(packed[0] as Entry) && JSON.stringify(packed);
      if (recovery) this.position = positionOf(id, index);
      if (json) recovery.history.add({ position: this.position, server, number }, json);
      try {
        const entry = unpack(packed);
        if (entry.type === 'session') {
          recovery?.sessions.apply(entry, isPast ? Math.max(0, Date.now() - timeOf(id)) : 0);
        } else if (!isPast && !isOwn) {
          this.members.get(entry.nsp)?.receive(entry, recovery ? formatOffset(this.offset) : '');
        }
      } catch (error) {
        const what = "Handling another socket.io server's message failed";
        this.logger.error(describeFailure(what, error, { payload: packed }));
      }
    }
  }

  private raiseFloor(position: string): void {
    const history = this.recovery?.history;
    if (history && position > history.floor) history.floor = position;
  }

  /** socket.io's way to tell a client that it has missed something is a connection that is not recovered. */
  private noteLoss(id: string, reason: string): void {
    this.raiseFloor(positionOf(id, 0));
    this.raiseFloor(`${this.position}+`);
    this.logger.warn(
      `socket.io packets were missed (${reason}), so this server's clients must reconnect.`,
    );
    for (const member of this.members.values()) member.dropClients();
  }
}
