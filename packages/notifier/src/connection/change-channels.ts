import pg from 'pg';
import { type Executor, hasSqlState, UNTRANSLATABLE_CHARACTER } from '@pg-queue/common';

/** Applies all the changes in one round trip, and gives the names that the database refused. */
export async function changeChannels(
  session: Executor,
  listen: readonly string[],
  unlisten: readonly string[],
): Promise<string[]> {
  const statements = [
    ...unlisten.map((name) => `UNLISTEN ${pg.escapeIdentifier(name)}`),
    ...listen.map((name) => `LISTEN ${pg.escapeIdentifier(name)}`),
  ];
  try {
    await session.query(statements.join('; '));
    return [];
  } catch (error) {
    if (!hasSqlState(error, UNTRANSLATABLE_CHARACTER)) throw error;
    if (statements.length === 1) return [...listen];
  }
  const refused = await changeChannels(session, [], unlisten);
  for (const name of listen) refused.push(...(await changeChannels(session, [name], [])));
  return refused;
}
