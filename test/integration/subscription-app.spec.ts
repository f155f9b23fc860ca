import { Controller, Headers, Injectable, Param, Sse } from '@nestjs/common';
import {
  defineChannel,
  defineMessage,
  defineTopic,
  Job,
  type JobDetails,
  JobHandler,
  JobSubscription,
  Notifier,
  OnJobDead,
  PermanentError,
  QueueAdmin,
  QueueService,
  serverSentEvents,
} from 'nestjs-pg-queue';
import { eventually, gate, until } from '../support/index.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start, serve, typeOrm, pgQueue, reaches } = await jobsHarness();

const Payment = defineMessage<{ cents: number }>('payment');
const Started = defineTopic<{ user: string }>('subscription.started');
const Failed = defineTopic<{ user: string }>('subscription.failed');
const Feed = defineChannel<string>('feed', { keepFor: '1h' });

let ledger: string[];
let whileCharging: () => unknown;
beforeEach(() => void ([ledger, whileCharging] = [[], () => {}]));

@Injectable()
class Billing {
  constructor(
    private readonly queue: QueueService,
    private readonly admin: QueueAdmin,
  ) {}

  @JobHandler('subscription')
  async run(job: Job<{ user: string; timeout: number }>) {
    const { user, timeout } = job.payload;
    const charge = async () => (await whileCharging(), ledger.push(`charge ${user}`));
    await job.step('charge', charge, { compensate: () => ledger.push(`refund ${user}`) });
    const remind = (manager) =>
      this.queue.enqueue('reminder', user, { unique: user, delay: '1d', manager });
    const forget = (manager) => this.admin.cancel({ queue: 'reminder', key: user }, { manager });
    await job.step('remind', remind, {
      transaction: true,
      compensate: (_, manager) => forget(manager),
    });
    if (!(await job.receive(Payment, { timeout }))) throw new PermanentError('Not paid in time');
    const outcomes = await job.children('welcome', [
      { queue: 'welcome', payload: 'email' },
      { queue: 'welcome', payload: 'crm' },
    ]);
    return job.completeWith(async (manager) => {
      await forget(manager);
      await this.queue.publish(Started, { user }, { unique: user, manager });
      return outcomes.map(({ state }) => state);
    });
  }

  @JobHandler('welcome')
  welcome(job: Job<string>) {
    if (job.payload === 'crm') throw new PermanentError('The CRM is down');
  }

  @JobHandler('reminder')
  remind(job: Job<string>) {
    ledger.push(`remind ${job.payload}`);
  }

  @OnJobDead('subscription')
  async onDead({ payload: dead }: Job<JobDetails>) {
    await this.queue.publish(Failed, { user: dead.key }, { unique: dead.key });
  }
}

@Controller()
class Portal {
  constructor(private readonly notifier: Notifier) {}

  @Sse('feed/:user')
  feed(@Param('user') user: string, @Headers('last-event-id') after = 'start') {
    return this.notifier.listen(Feed.for(user), { after }).pipe(serverSentEvents());
  }
}

@Injectable()
class FeedWriter {
  constructor(private readonly notifier: Notifier) {}

  @JobHandler('portal.feed')
  @JobSubscription('subscription.*')
  write(job: Job<{ user: string }>) {
    return job.completeWith((manager) =>
      this.notifier.notify(Feed.for(job.payload.user), job.topic, { manager }),
    );
  }
}

const startPortal = () =>
  serve({ imports: [typeOrm(), pgQueue()], controllers: [Portal], providers: [FeedWriter] });

async function startBilling() {
  const { app, queue } = await start({ providers: [Billing] });
  const admin = app.get(QueueAdmin);
  return {
    queue,
    admin,
    signUp: async (user: string, timeout = 3_600_000) =>
      (await queue.enqueue('subscription', { user, timeout }, { unique: user, tags: [user] })).id,
    webhook: (key: string) =>
      queue.sendTo({ queue: 'subscription', key }, Payment, { cents: 5 }, { unique: 'event' }),
    reminder: async (key: string) => (await admin.getJob({ queue: 'reminder', key })).state,
  };
}

/** The first event of a user's feed after an id. */
async function nextEvent(url: string, user: string, after?: string) {
  const headers = after ? { 'last-event-id': after } : {};
  let text = '';
  for await (const chunk of (await fetch(`${url}/feed/${user}`, { headers })).body) {
    text += Buffer.from(chunk).toString();
    if (/^data: .*\n\n/m.test(text)) break;
  }
  return { id: /^id: (.*)$/m.exec(text)[1], data: JSON.parse(/^data: (.*)$/m.exec(text)[1]) };
}

test('a webhook that comes mid-run is received once, and the reminder is cancelled', async () => {
  const { queue, signUp, webhook, reminder } = await startBilling();
  const sent = gate();
  whileCharging = async () => sent.open([await webhook('ann'), await webhook('ann')]);
  expect(await queue.result(await signUp('ann'))).toEqual(['completed', 'dead']);
  expect(await sent).toEqual([true, false]);
  expect([await reminder('ann'), ledger]).toEqual(['cancelled', ['charge ann']]);
});

test('a webhook after a cancel revives nothing, and erasing the user still refunds', async () => {
  const { admin, signUp, webhook, reminder } = await startBilling();
  const id = await signUp('bob');
  await reaches(id, 'blocked');
  await admin.cancel({ queue: 'subscription', key: 'bob' });
  expect(await webhook('bob')).toBe(false);
  await admin.deleteMany({ tag: 'bob' });
  await until(async () => !(await db.query('select from pgqueue.step where job_id = $1', [id]))[0]);
  expect([await reminder('bob'), ledger]).toEqual(['cancelled', ['charge bob', 'refund bob']]);
});

test('a timeout refunds, and the other service resumes its stream after being down', async () => {
  const { queue, signUp, webhook } = await startBilling();
  const portal = await startPortal();
  await reaches(await signUp('cy', 20), 'dead');
  await eventually(() => expect(ledger).toEqual(['charge cy', 'refund cy']));
  const first = await nextEvent(portal.url, 'cy');
  expect(first.data).toBe('subscription.failed');
  await portal.close();

  const id = await signUp('cy');
  await webhook('cy');
  await queue.result(id);
  const { url } = await startPortal();
  expect((await nextEvent(url, 'cy', first.id)).data).toBe('subscription.started');
});
