import { type MessagePort, Worker } from 'node:worker_threads';
import type * as Pglite from '@electric-sql/pglite';
import type { TextRow } from '@pg-queue/common';

export interface ThreadPlan {
  /** The file that PGlite is loaded from. */
  entry: string;
  /** Where a data folder that `install` has run on is kept between runs. */
  cacheFile: string;
  /** Makes the schema. */
  install: string;
  schema: string;
}

/** The thread sets `booted` to 1 once it has booted, or failed to. */
type ThreadData = ThreadPlan & { booted: Int32Array; swap: string };

/**
 * Installing a schema for each app would take half a second, and many tests never close theirs. So
 * apps take turns in one. This takes out all rows and sequences' values, and puts in those given.
 */
const swapFunction = (schema: string): string => `
create function public.swap(p_in jsonb) returns jsonb
language plpgsql set session_replication_role = replica as $$
declare
  v_name text;
  v_kind "char";
  v_columns text;
  v_text text;
  v_out jsonb := '{}';
begin
  for v_name, v_kind in
    select oid::regclass, relkind from pg_class where relnamespace = '${schema}'::regnamespace and relkind in ('r', 'S')
  loop
    if v_kind = 'S' then
      execute format('select last_value + is_called::integer from %s', v_name) into v_text;
      perform setval(v_name, (p_in ->> v_name)::bigint, false);
    else
      execute format('with gone as (delete from only %s t returning t) select array_agg(t) from gone', v_name)
      into v_text;
    end if;
    v_out := v_out || jsonb_build_object(v_name, v_text);
    continue when v_kind = 'S' or p_in ->> v_name is null;

    select string_agg(quote_ident(attname), ',') into v_columns from pg_attribute
    where attrelid = v_name::regclass and attnum > 0 and not attisdropped and attgenerated = '';
    execute format('insert into %1$s (%2$s) overriding system value select %2$s from unnest($1::%1$s[])', v_name, v_columns)
    using p_in ->> v_name;
  end loop;
  return v_out;
end $$`;

/** Its `data` is what `swap` has taken out, while it is another's turn. */
interface App {
  data?: string;
}

export interface Statement {
  text: string;
  values?: (string | null)[];
}

export interface Reply {
  rows: TextRow[];
  notifications: { channel: string; payload: string }[];
  error?: { message: string; severity?: string; code?: string; detail?: string };
}

/**
 * Runs PGlite, and answers the statements on each port that it is sent, in order. Each port
 * has data of its own. A thread of its own
 * keeps PGlite from Jest's module loader, which cannot load it, and from a test's fake timers.
 * The caller is blocked until it has booted, for at most `waitMs`.
 */
export function startPglite(plan: ThreadPlan, waitMs = 0): Worker {
  const booted = new Int32Array(new SharedArrayBuffer(4));
  const workerData: ThreadData = { ...plan, booted, swap: swapFunction(plan.schema) };
  const thread = new Worker(`(${String(serve)})(require)`, {
    eval: true,
    execArgv: [],
    workerData,
  });
  thread.unref();
  Atomics.wait(booted, 0, 0, waitMs);
  return thread;
}

/** The thread gets this function as text, so it must use nothing from outside itself. */
function serve(load: NodeJS.Require): void {
  const fs = load('node:fs') as typeof import('node:fs');
  const path = load('node:path') as typeof import('node:path');
  const zlib = load('node:zlib') as typeof import('node:zlib');
  const threads = load('node:worker_threads') as typeof import('node:worker_threads');
  const { entry, cacheFile, install, schema, booted, swap } = threads.workerData as ThreadData;
  const pglite = (): typeof Pglite => load(entry) as typeof Pglite;
  // V8 would spend two thirds of the boot on optimizing code that runs only then.
  (load('node:v8') as typeof import('node:v8')).setFlagsFromString(
    '--wasm-tiering-budget=1000000000',
  );

  async function boot(): Promise<Pglite.PGlite> {
    const { PGlite } = pglite();
    const startParams = [...PGlite.defaultStartParams, '-c', 'shared_buffers=16MB'];
    try {
      const loadDataDir = new Blob([zlib.gunzipSync(fs.readFileSync(cacheFile))]);
      return await PGlite.create({ startParams, loadDataDir });
    } catch {
      // The cache is missing, or gzip's checksum has found it damaged.
      const db = await PGlite.create({ startParams, initDbStartParams: ['--wal-segsize=1'] });
      await db.exec(install);
      await save(db).catch(() => undefined);
      return db;
    }
  }

  /** Other processes may do the same at once, so the file appears whole or not at all. */
  async function save(db: Pglite.PGlite): Promise<void> {
    const folder = path.dirname(cacheFile);
    const partial = `${cacheFile}.${crypto.randomUUID()}`;
    fs.mkdirSync(folder, { recursive: true });
    // They are two thirds of what each boot would load.
    await db.exec('update pg_database set datistemplate = false');
    for (const name of ['template0', 'template1']) await db.exec(`drop database ${name}`);
    const tar = await (await db.dumpDataDir('none')).arrayBuffer();
    fs.writeFileSync(partial, zlib.gzipSync(tar, { level: 1 }));
    fs.renameSync(partial, cacheFile);
    for (const file of fs.readdirSync(folder).map((name) => path.join(folder, name))) {
      if (Date.now() - fs.statSync(file).mtimeMs > 86_400_000) fs.rmSync(file);
    }
  }

  /** On the wire protocol, values stay the text that they are for pg. */
  async function answer(db: Pglite.PGlite, { text, values }: Statement): Promise<Reply> {
    const { serialize: to, messages: from } = pglite().protocol;
    const request = values
      ? Buffer.concat([to.parse({ text }), to.bind({ values }), to.execute(), to.sync()])
      : to.query(text);
    const reply: Reply = { rows: [], notifications: [] };
    for (const message of await db.execProtocolStream(request, { throwOnError: false })) {
      // Of a script, only the last rows count.
      if (message instanceof from.RowDescriptionMessage) reply.rows = [];
      else if (message instanceof from.DataRowMessage) reply.rows.push(message.fields);
      else if (message instanceof from.NotificationResponseMessage) {
        reply.notifications.push(message);
      } else if (message instanceof from.DatabaseError) {
        const { severity, code, detail } = message;
        reply.error = { message: message.message, severity, code, detail };
      }
    }
    return reply;
  }

  let asInstalled: string | undefined;
  let atTurn: App = {};

  async function giveTurn(db: Pglite.PGlite, app: App): Promise<void> {
    const values = [app.data ?? asInstalled ?? null];
    const { rows, error } = await answer(db, { text: 'select swap($1)', values });
    if (error) throw new Error(error.message);
    atTurn.data = rows[0]?.[0] as string;
    atTurn = app;
  }

  const booting = boot().then(async (db) => {
    await db.exec(swap);
    const nobody = atTurn;
    await giveTurn(db, {});
    asInstalled = nobody.data;
    return db;
  });
  let last: Promise<unknown> = booting
    .catch(() => undefined)
    .then(() => {
      Atomics.store(booted, 0, 1);
      Atomics.notify(booted, 0);
    });
  threads.parentPort?.on('message', (port: MessagePort) => {
    const app: App = {};
    port.on('message', (statement: Statement) => {
      last = last
        .then(async () => {
          const db = await booting;
          if (app !== atTurn && statement.text.includes(schema)) await giveTurn(db, app);
          return answer(db, statement);
        })
        .catch((cause) => {
          const error = {
            message: `PGlite failed: ${String(cause)}`,
            severity: 'ERROR',
            code: '58000',
          };
          return { rows: [], notifications: [], error };
        })
        .then((reply) => port.postMessage(reply));
    });
  });
}
