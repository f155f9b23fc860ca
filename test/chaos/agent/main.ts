// One process of a chaos run: a Nest app that produces or works. Its argument is an AgentPlan.
import { setTimeout as sleep } from 'node:timers/promises';
import { handler, startApp } from '../../support/nest-app.js';
import { Ledger, now } from '../ledger/ledger.js';
import { Random } from '../random.js';
import { gate } from '../../support/gate.js';
import type { TestApp } from '../../support/nest-app.js';
import { type AgentPlan, LEASE_MS, SHUTDOWN_MS } from '../stage/agent.js';
import { WORKLOADS } from '../workloads/index.js';
import type { Workload } from '../workloads/workload.js';
import { recordedHandler } from './handling.js';
import { Producer } from './producer.js';

const plan = JSON.parse(process.argv[2]!) as AgentPlan;
const { name, url } = plan;
const ledger = new Ledger(plan.folder, name);
const workloads = WORKLOADS.filter(({ queue }) => plan.queues.includes(queue));

/** A job may start before the boot has returned. */
const started = gate<TestApp>();
const providers = (plan.role === 'worker' ? workloads : []).flatMap((workload) => {
  const provider = handler(
    workload.queue,
    recordedHandler(
      workload,
      ledger,
      plan,
      started.then(({ queue }) => queue),
    ),
    workload.options,
  );
  workload.decorator?.(
    provider.prototype,
    'handle',
    Object.getOwnPropertyDescriptor(provider.prototype, 'handle')!,
  );
  return [provider, ...(workload.providers ?? [])];
});

// Every other worker of a run has plain pg as its data layer, whose clients take the same statements.
const isOnPg = plan.role === 'worker' && Number(name.split('-')[1]) % 2 === 0;

ledger.recordStalls(name);
const app = await startApp(
  { url, directUrl: url },
  {
    providers,
    connection: isOnPg ? url : undefined,
    lease: LEASE_MS,
    shutdownTimeout: SHUTDOWN_MS,
    defaults: { backoff: { type: 'fixed', delay: 50 } },
  },
);
started.open(app);
app.app.enableShutdownHooks();
for (const workload of workloads) workload.follow?.(app, ledger);
setInterval(() => {
  for (const text of app.logs.splice(0)) ledger.write({ type: 'log', text });
}, 100);

let isProducing = false;

async function produce(workload: Workload): Promise<void> {
  const random = new Random(`${plan.seed}/${name}/${workload.queue}`);
  const producer = new Producer(app, ledger, random, name);
  const everyMs = workload.everyMs?.(plan.jobsPerSecond) ?? 300;
  while (isProducing && workload.produce) {
    const nextAt = now() + random.between(0, Math.round(2 * everyMs));
    await workload.produce(producer);
    // In short naps, so that the order to stop does not wait for a slow workload's next round.
    do await sleep(Math.max(1, Math.min(500, nextAt - now())));
    while (isProducing && now() < nextAt);
  }
}

process.on('message', (order) => {
  isProducing = order === 'produce';
  if (isProducing) void Promise.all(workloads.map(produce)).then(() => process.send!('idle'));
});
process.send!('ready');
