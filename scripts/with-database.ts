import { cleanUp, createDatabase, startCluster, type TestDatabase } from '../test/support/index.js';

/** Runs a script on a database of its own, which goes when the script ends or is interrupted. */
export async function withDatabase(script: (db: TestDatabase) => Promise<void>): Promise<void> {
  const interrupted = new Promise<void>((resolve) => {
    const stop = (): void => resolve(void (process.exitCode = 130));
    process.on('SIGINT', stop).on('SIGTERM', stop);
  });
  const run = async (): Promise<void> => {
    const url = process.env.DATABASE_URL;
    await script(await createDatabase(url ? { url } : await startCluster({ fsync: true })));
  };
  try {
    await Promise.race([run(), interrupted]);
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException;
    console.error(message || code);
    process.exitCode = 1;
  }
  await cleanUp();
  process.exit();
}
