import type { ClientConfig, Pool } from 'pg';
import type { EngineHost } from '../../../queue/src/index.js';

/** How to open the listener connection: as the option says, or exactly as the app's pool does. */
export function listenerOf(
  option: string | ClientConfig | false | undefined,
  pool: Pool,
): EngineHost['listener'] {
  if (option) {
    const own: ClientConfig = typeof option === 'string' ? { connectionString: option } : option;
    // Another address must not mean plain text. pg lets a URL's `sslmode` beat this.
    return { config: { ...own, ssl: own.ssl ?? pool.options.ssl }, listen: true };
  }
  // pg hides the password from a spread. The nested `ssl` object, with its hidden key, is shared.
  return { config: { ...pool.options, password: pool.options.password }, listen: option !== false };
}
