import { until } from '../../support/index.js';
import type { Ledger } from '../ledger/ledger.js';
import { Agent, type AgentPlan } from './agent.js';
import type { Server } from './server.js';

type SharedPlan = Omit<AgentPlan, 'name' | 'role' | 'url'>;

/** A boot fails if Postgres crashes under it, and is then tried again, as a supervisor would. */
const MOST_BOOTS = 5;

/** The server and the processes of a run. */
export class Stage {
  /** Those that have booted and that no fault is busy with. */
  readonly available = new Set<Agent>();
  /** Jobs that producers know to have committed. */
  committed = 0;
  private readonly booted: Agent[] = [];
  private isProducing = false;
  private lives = 0;

  constructor(
    readonly server: Server,
    readonly ledger: Ledger,
    private readonly plan: SharedPlan,
  ) {}

  get producers(): Agent[] {
    return [...this.available].filter((agent) => agent.plan.role === 'producer');
  }

  async boot(role: AgentPlan['role'], bootsLeft = MOST_BOOTS): Promise<void> {
    await this.server.isUp;
    const name = `${role}-${++this.lives}`;
    const url = this.server.urlFor('app');
    const agent = await Agent.start({ ...this.plan, name, role, url }, this.ledger);
    if (agent instanceof Error) {
      if (bootsLeft === 1) throw agent;
      return this.boot(role, bootsLeft - 1);
    }
    agent.process.child.on('message', (count) => {
      if (typeof count === 'number') this.committed += count;
    });
    this.booted.push(agent);
    this.redirect();
    this.available.add(agent);
    if (this.isProducing && role === 'producer') agent.process.send('produce');
  }

  /** Sends every process's new connections to the server's primary. */
  redirect(): void {
    for (const { proxy } of this.booted) proxy.retarget(this.server.urlFor('app'));
  }

  startProducing(): void {
    this.isProducing = true;
    for (const { process } of this.producers) process.send('produce');
  }

  /** Resolves when their last calls have ended. */
  async stopProducing(): Promise<void> {
    this.isProducing = false;
    const stopping = this.producers.map(({ process }) => {
      const from = process.messages.length;
      process.send('stop');
      return until(() => process.exit ?? process.messages.includes('idle', from), {
        timeout: 60_000,
      });
    });
    await Promise.all(stopping);
  }

  /** Waits until the queue has given a silent process up, or for as long as that could take. */
  async leaseLost({ process }: Agent): Promise<void> {
    const sql = `select from pgqueue.process where details ->> 'pid' = $1 and not lost`;
    const isLost = async (): Promise<boolean> => !(await this.server.query(sql, [process.pid]))[0];
    await until(isLost, { timeout: 15_000, interval: 200 }).catch(() => undefined);
  }
}
