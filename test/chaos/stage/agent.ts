import {
  bundled,
  startProcess,
  startProxy,
  type TcpProxy,
  type TestProcess,
} from '../../support/index.js';
import type { Ledger } from '../ledger/ledger.js';

const AGENT = bundled(new URL('../agent/main.ts', import.meta.url));

export const LEASE_MS = 3000;
export const SHUTDOWN_MS = 4000;

/** What agent/main.ts is started with. */
export interface AgentPlan {
  name: string;
  role: 'producer' | 'worker';
  url: string;
  folder: string;
  seed: number;
  queues: string[];
  jobsPerSecond: number;
  losesCommits: boolean;
}

/** One life of a producer or worker, with its own proxy to Postgres. */
export class Agent {
  /** Whether its end, when it comes, is our doing. */
  isMeantToEnd = false;

  private constructor(
    readonly plan: AgentPlan,
    readonly process: TestProcess,
    readonly proxy: TcpProxy,
  ) {}

  /** Resolves once its app has booted, or to the reason why it could not. */
  static async start(plan: AgentPlan, ledger: Ledger): Promise<Agent | Error> {
    const proxy = await startProxy(plan.url);
    const args = [JSON.stringify({ ...plan, url: proxy.url })];
    const process = startProcess(AGENT, { args });
    const agent = new Agent(plan, process, proxy);
    void process.exited.then(proxy.close);
    try {
      await process.until(() => process.messages.includes('ready'), { timeout: 120_000 });
    } catch (error) {
      await process.kill();
      return error as Error;
    }
    void process.exited.then(() => {
      ledger.note('exit', plan.name, agent.isMeantToEnd ? 'as told' : process.output);
    });
    return agent;
  }

  async kill(): Promise<void> {
    this.isMeantToEnd = !this.process.exit;
    await this.process.kill();
  }

  /** SIGTERM. One that is still there long after its shutdown timeout is killed, and reported. */
  async terminate(): Promise<void> {
    this.isMeantToEnd = !this.process.exit;
    const timer = setTimeout(() => {
      this.isMeantToEnd = false;
      void this.process.kill();
    }, SHUTDOWN_MS + 30_000);
    await this.process.kill('SIGTERM');
    clearTimeout(timer);
  }
}
