import { Notifier } from 'nestjs-pg-queue';
import pg from 'pg';
import { listenerOf } from '../../packages/nestjs/src/layers/listener-config.js';
import { createNotifier, startNotifier } from '../integration/notifier-harness.js';
import { disposable, query, startCluster, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const server = await startCluster();
const { hostname: host, port, pathname } = new URL(server.url);
const address = { host, port: Number(port), database: pathname.slice(1) };
const urlOf = (login: string) => `postgres://${login}@${host}:${port}${pathname}`;
const admin = (sql: string) => query(server.url, sql);

await admin(`create role owner;
  create role app login noinherit password 'secret' in role owner;
  create role other login password 'other';
  create role rotating login password 'first'`);
// The server runs these, so that the files are in its folder and belong to its user.
await admin(
  `copy (select where false) to program 'openssl req -x509 -newkey rsa:2048 -nodes
  -subj /CN=test -keyout server.key -out server.crt'`.replace('\n', ''),
);
await admin(`copy (values ('host all app,other,rotating all scram-sha-256'), ('host all all all trust'))
  to program 'cat > pg_hba.conf'`);
await admin('alter system set ssl = on');
await admin('select pg_reload_conf()');
await until(async () => (await admin('show ssl'))[0].ssl === 'on');

function poolOf(config: object) {
  const pool = new pg.Pool({ ...address, user: 'app', password: 'secret', ...config });
  disposable(() => pool.end());
  return pool;
}

const where = (pool, option?) => ({ url: server.url, directUrl: '', ...listenerOf(option, pool) });
const connect = async (pool, option?) =>
  (await startNotifier(where(() => pool, option))).connection;
const setRole = (client) => client.query('set role owner');

describe.each([
  ['with no option', undefined],
  ['with a URL of its own', urlOf('app')],
  ['with only an address', { host, port: address.port }],
])('%s', (_, option) => {
  test.each([
    ['onConnect', () => poolOf({ onConnect: setRole })],
    ['verify', () => poolOf({ verify: (client, done) => setRole(client).then(() => done()) })],
    ["the pool's connect event", () => poolOf({}).on('connect', setRole)],
    ['startup options', () => poolOf({ options: '-c role=owner' })],
    [
      'onConnect, after a password function',
      () => poolOf({ onConnect: setRole, password: async () => 'secret' }),
    ],
  ])('it takes its role from %s', async (_, pool) => {
    const connection = await connect(pool(), option);
    expect(await connection.query('select current_user')).toBe('owner');
  });

  test("it is of the pool's client class", async () => {
    let made = 0;
    class Client extends pg.Client {
      constructor(config) {
        super(config);
        made++;
      }
    }
    await connect(poolOf({ Client }), option);
    expect(made).toBe(1);
  });

  test("it has the TLS of the pool's URL, and checks the certificate as strictly", async () => {
    const withMode = (mode) =>
      poolOf({ connectionString: `${urlOf('app:secret')}?sslmode=${mode}` });
    const connection = await connect(withMode('no-verify'), option);
    expect(await connection.query('select ssl from pg_stat_ssl where pid = pg_backend_pid()')).toBe(
      't',
    );
    await expect(connect(withMode('verify-full'), option)).rejects.toThrow(/self.signed/);
  });
});

test("another login gets neither the pool's password nor its role", async () => {
  const pool = poolOf({ onConnect: setRole, options: '-c role=owner' });
  expect(await (await connect(pool, urlOf('other:other'))).query('select current_user')).toBe(
    'other',
  );
  expect(listenerOf(urlOf('other'), () => pool).config().password).toBeUndefined();
});

test.each([
  ['fails', () => Promise.reject(new Error('no tenant')), /no tenant/],
  ['never ends', () => new Promise(() => {}), /no reply/],
])('a hook that %s fails the start, and leaves no connection', async (_, onConnect, reason) => {
  const pool = poolOf({ onConnect, application_name: 'hooked' });
  const { connection } = createNotifier({ ...where(() => pool), timing: { replyMs: 50 } });
  await expect(connection.start()).rejects.toThrow(reason);
  await until(
    async () =>
      (await admin(`select from pg_stat_activity where application_name = 'hooked'`)).length === 0,
  );
});

test('it reconnects with the credentials that the pool has by then', async () => {
  let pool = poolOf({ user: 'rotating', password: 'first' });
  const { connection, notifier } = await startNotifier(where(() => pool));
  const rotations = [
    (password) => (pool.options.password = password),
    (password) => (pool = poolOf({ user: 'rotating', password })),
  ];
  for (const [index, rotate] of rotations.entries()) {
    await admin(`alter role rotating password 'next ${index}'`);
    rotate(`next ${index}`);
    await connection.query('select pg_terminate_backend(pg_backend_pid())').catch(() => {});
    await until(() => notifier.counters.reconnects === index + 1);
  }
  expect(await connection.query('select current_user')).toBe('rotating');
});

test("an app on a NOINHERIT login renews its lease on the listener, as the hook's role", async () => {
  await admin(`grant create on database "${address.database}" to owner`);
  const url = urlOf('app:secret');
  const { app, logs, close } = await startApp(
    { url, directUrl: url },
    { typeorm: { extra: { onConnect: setRole } }, providers: [handler('q', () => {})] },
  );
  const locks = `select from pg_locks join pg_stat_activity using (pid)
    where locktype = 'advisory' and application_name = 'nestjs-pg-queue listener'`;
  await until(async () => (await admin(locks)).length > 0);
  expect(app.get(Notifier).state).toBe('listening');
  expect(logs.join()).not.toMatch(/permission denied/);
  await close();
});
