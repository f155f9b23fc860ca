import { JOB_RULES } from '../model/enqueue-options.js';
import { weightOf } from './call-size.js';
import { BULK_RULES, type Draft, JobDrafter } from './job-drafter.js';
import { type Enqueued, JobSender, type SenderDatabase, type SenderWakeUps } from './job-sender.js';

const CHUNK_JOBS = 5000;
const CHUNK_BYTES = 4 * 2 ** 20;

/** Outside an app there are no local workers, and each statement notifies by itself, with no sender's name. */
const IN_STATEMENT: SenderWakeUps = {
  tryReserveNotify: () => '',
  handOverHere: () => undefined,
  here: () => undefined,
  everywhere: () => undefined,
};

/**
 * Enqueues any number of jobs in bounded memory, from a process that runs no engine. Give it a
 * database that is one transaction, and the load is all or nothing.
 */
export class JobLoader {
  private readonly drafter: JobDrafter;
  private readonly sender: JobSender;
  private chunk: Draft[] = [];
  private bytes = 0;
  private sending: Promise<void> = Promise.resolve();

  constructor(
    database: SenderDatabase,
    maxPayloadBytes: number,
    private readonly onSent: (jobs: Enqueued[]) => void,
  ) {
    this.drafter = new JobDrafter(maxPayloadBytes, database.charset);
    this.sender = new JobSender(database, IN_STATEMENT);
  }

  /** Checks a queue's name and options, before there is a job. */
  check(queue: string, options: object | undefined): void {
    this.drafter.one(queue, null, options, JOB_RULES);
  }

  /** Checks a job and holds it. Says whether it is time to `flush`. */
  add(queue: string, payload: unknown, options: object | undefined): boolean {
    const draft = this.drafter.one(queue, payload, options, BULK_RULES);
    this.bytes += weightOf(draft);
    return this.chunk.push(draft) >= CHUNK_JOBS || this.bytes >= CHUNK_BYTES;
  }

  /** Starts to send what is held, once the chunk before it is in. The caller reads on meanwhile. */
  async flush(): Promise<void> {
    await this.sending;
    if (this.chunk.length === 0) return;
    this.sending = this.sender.send(this.chunk).then(this.onSent);
    // The next flush reports it.
    this.sending.catch(() => undefined);
    this.chunk = [];
    this.bytes = 0;
  }

  /** Sends the rest, and waits until all is in. */
  async finish(): Promise<void> {
    await this.flush();
    await this.sending;
  }
}
