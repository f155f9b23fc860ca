import assert from 'node:assert/strict';
import pg from 'pg';
import type { Shop } from '../../sample-app/test/shop.js';
import { until, type TestDatabase } from '../../test/support/index.js';
import { heading, say } from './output.js';

export interface Stage {
  db: TestDatabase;
  shops: [Shop, Shop];
}

interface DeadJob {
  id: string;
  errors: { attempt: number; message: string }[];
}

export async function transactions({ db, shops: [shop] }: Stage): Promise<void> {
  heading('1. A job commits or rolls back with its order');
  const tooMany = {
    reference: 'too-many',
    email: 'rolled-back@example.com',
    sku: 'KETTLE',
    quantity: 3,
  };
  const refusal = await shop.request('POST', '/orders', tooMany);
  assert.equal(refusal.status, 409);
  const { message } = (await refusal.json()) as { message: string };
  say(`rolled back after its workflow was enqueued: "${message}"`);

  const id = await placeOrder(shop, 'committed@example.com');
  say(`committed: order ${id}`);
  say(
    `email to committed@example.com: "${await until(() => sentTo(db, 'committed@example.com'))}"`,
  );

  const jobs = await db.query("SELECT FROM pgqueue.jobs WHERE payload->>'reference' = $1", [
    tooMany.reference,
  ]);
  assert.deepEqual([jobs.length, await sentTo(db, tooMany.email)], [0, undefined]);
  say(`email to ${tooMany.email}: none, and no job`);
}

export async function workflow(stage: Stage): Promise<void> {
  heading("2. A workflow waits for the carrier's webhook, and refunds if none comes");
  const [shop, other] = stage.shops;
  const { received } = await other.events('/changes');
  await until(() => received.length > 0);
  const follow = async (email: string, last: string): Promise<number> => {
    const id = await placeOrder(shop, email);
    const changes = received as { id?: number; status?: string }[];
    const statuses = () => changes.filter((each) => each.id === id).map(({ status }) => status);
    await until(() => statuses().includes(last));
    say(`order ${id}, as the other process streams it: ${statuses().join(', ')}`);
    return id;
  };

  await follow('lucky@example.com', 'shipped');
  await setFlag(stage, 'carrier-strike', true);
  say('the carrier goes on strike');
  const id = await follow('unlucky@example.com', 'refunded');
  const sql = 'SELECT amount_cents AS cents FROM payments WHERE order_id = $1 ORDER BY id';
  const payments = (await stage.db.query<{ cents: number }>(sql, [id])).map(({ cents }) => cents);
  assert.deepEqual(payments, [1750, -1750]);
  say(`its payments, in cents: ${payments.join(' and ')}`);
  await setFlag(stage, 'carrier-strike', false);
  // The next scene's outage must find no email on its way.
  const emails = "SELECT FROM sent_emails WHERE recipient = 'unlucky@example.com'";
  await until(async () => (await stage.db.query(emails)).length === 2);
}

export async function failingJob(stage: Stage): Promise<void> {
  heading('3. A failing job is retried, dies, and is redriven');
  const [shop, other] = stage.shops;
  await setFlag(stage, 'mail-outage', true);
  say(
    `the mail provider goes down; order ${await placeOrder(shop, 'patient@example.com')} is placed`,
  );

  const job = await until(async () => {
    return (await other.get<{ jobs: DeadJob[] }>('/queues/order-email/dead')).jobs[0];
  });
  for (const { attempt, message } of job.errors) say(`attempt ${attempt} failed: ${message}`);
  say(`job ${job.id} is dead, and kept with its errors`);

  await setFlag(stage, 'mail-outage', false);
  await other.post('/queues/order-email/redrive');
  const subject = await until(() => sentTo(stage.db, 'patient@example.com'));
  say(`the provider is back; after a redrive, email to patient@example.com: "${subject}"`);
}

export async function flagChange(stage: Stage): Promise<void> {
  heading("4. A flag changed in SQL reaches both processes' caches");
  for (const shop of stage.shops) assert.equal(await isEnabled(shop, 'free-shipping'), false);
  say("UPDATE flags SET enabled = true WHERE name = 'free-shipping'");
  const took = await setFlag(stage, 'free-shipping', true);
  stage.shops.forEach((shop, index) => {
    say(`process ${shop.process.pid} served the new value after ${took[index]!.toFixed(1)} ms`);
  });
}

export async function health({ shops }: Stage): Promise<void> {
  heading('5. Health endpoints');
  for (const shop of shops) {
    for (const path of ['/health/live', '/health/ready']) {
      const { status, details } = await shop.get<{ status: string; details: object }>(path);
      say(`${shop.url}${path}: ${status} ${JSON.stringify(details)}`);
    }
  }
}

async function placeOrder(shop: Shop, email: string): Promise<number> {
  return (await shop.post<{ id: number }>('/orders', { email, sku: 'MUG', quantity: 1 })).id;
}

async function sentTo(db: TestDatabase, recipient: string): Promise<string | undefined> {
  const sql = 'SELECT subject FROM sent_emails WHERE recipient = $1';
  return (await db.query<{ subject: string }>(sql, [recipient]))[0]?.subject;
}

async function isEnabled(shop: Shop, flag: string): Promise<boolean> {
  return (await shop.get<{ enabled: boolean }>(`/flags/${flag}`)).enabled;
}

/** The milliseconds from sending the UPDATE until each process answers with the new value. */
async function setFlag({ db, shops }: Stage, name: string, enabled: boolean): Promise<number[]> {
  const client = new pg.Client(db.url);
  await client.connect();
  const start = performance.now();
  await client.query('UPDATE flags SET enabled = $2 WHERE name = $1', [name, enabled]);
  const seenBy = async (shop: Shop): Promise<number> => {
    await until(async () => (await isEnabled(shop, name)) === enabled, { interval: 1 });
    return performance.now() - start;
  };
  return Promise.all(shops.map(seenBy)).finally(() => client.end());
}
