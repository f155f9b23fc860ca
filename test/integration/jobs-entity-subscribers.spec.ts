import { EntitySchema } from 'typeorm';
import { gate, times } from '../support/index.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, payloadsOf } = await jobsHarness();
await db.query('create table users (id integer primary key, name text)');
const User = new EntitySchema({
  name: 'users',
  columns: { id: { type: Number, primary: true }, name: { type: String, nullable: true } },
});
beforeEach(() => db.query('truncate users'));

async function subscribed(subscriberFor) {
  const { queue, dataSource } = await start({ typeorm: { entities: [User], poolSize: 2 } });
  dataSource.subscribers.push(subscriberFor(queue));
  return { dataSource, users: dataSource.getRepository(User) };
}

test('each committed row gets one job, with more writers than connections', async () => {
  const { users, dataSource } = await subscribed((queue) => ({
    afterInsert: ({ entity, manager }) => queue.enqueue('inserted', entity.id, { manager }),
  }));
  await Promise.all(times(10, (id) => users.insert({ id })));
  await users.insert([{ id: 10 }, { id: 11 }]);
  await users.save({ id: 12 });
  await expect(users.insert({ id: 0 })).rejects.toThrow('duplicate key');
  const declined = dataSource.transaction(async (manager) => {
    await manager.insert(User, { id: 99 });
    throw new Error('declined');
  });
  await expect(declined).rejects.toThrow('declined');
  expect((await payloadsOf('inserted')).sort((a, b) => a - b)).toEqual(times(13, (id) => id));
});

test('so does an update and a delete', async () => {
  const { users } = await subscribed((queue) => ({
    afterUpdate: ({ manager }) => queue.enqueue('changed', 'update', { manager }),
    afterRemove: ({ manager }) => queue.enqueue('changed', 'delete', { manager }),
  }));
  await users.insert({ id: 1 });
  await users.update(1, { name: 'Ada' });
  await users.delete(1);
  expect(await payloadsOf('changed')).toEqual(['update', 'delete']);
});

test("a call that is not awaited stays out of the connection's next transaction", async () => {
  const proceed = gate();
  let late;
  const { users, dataSource } = await subscribed((queue) => ({
    afterInsert({ manager }) {
      late = proceed.then(() => queue.enqueue('late', 1, { manager }));
    },
  }));
  await users.insert({ id: 1 });
  const declined = dataSource.transaction(async () => {
    proceed.open();
    await late;
    throw new Error('declined');
  });
  await expect(declined).rejects.toThrow('declined');
  expect(await payloadsOf('late')).toEqual([1]);
});

test('before a write in no transaction the call is refused, and there is neither row nor job', async () => {
  const { users } = await subscribed((queue) => ({
    beforeInsert: ({ manager }) => queue.enqueue('early', 1, { manager }),
  }));
  await expect(users.insert({ id: 1 })).rejects.toMatchObject(refusal('NOT_IN_TRANSACTION'));
  expect([await users.count(), await payloadsOf('early')]).toEqual([0, []]);
});
