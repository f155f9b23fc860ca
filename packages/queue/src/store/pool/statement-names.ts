import { createHash } from 'node:crypto';

/**
 * The session lacks the statement or has its name already, or a migration has changed the types of
 * its function's result or parameters.
 */
const STALE_STATEMENT = ['26000', '42P05', '0A000', '42883'];

/**
 * Names statements, so that Postgres parses and plans each once for a connection. That saves a tenth
 * of what a small call costs.
 */
export class StatementNames {
  /** Never behind a pooler, which may give each statement another session. */
  areUsed = false;
  private readonly names = new Map<string, string>();

  of(sql: string): string | undefined {
    if (!this.areUsed) return undefined;
    // It comes from the text, since several modules and versions may share a pool.
    const name =
      this.names.get(sql) ?? `pgqueue ${createHash('sha256').update(sql).digest('base64url')}`;
    this.names.set(sql, name);
    return name;
  }

  /**
   * Whether a named statement may have failed only for its name, as after an app's `DISCARD ALL`.
   * It did nothing, and later statements have no names.
   */
  giveUpAfter(cause: unknown): boolean {
    const isStale = STALE_STATEMENT.includes((cause as { code?: string }).code ?? '');
    if (isStale) this.areUsed = false;
    return isStale;
  }
}
