import type { ClientConfig, Pool } from 'pg';
import type { EngineHost } from '../../../queue/src/index.js';

/** How to open the listener connection: as the option says, or exactly as the app's pool does. */
export function listenerOf(
  option: string | ClientConfig | false | undefined,
  pool: Pool,
): EngineHost['listener'] {
  if (typeof option === 'string') return { config: { connectionString: option }, listen: true };
  if (option) return { config: option, listen: true };
  // pg hides the password from a spread. The nested `ssl` object, with its hidden key, is shared.
  return { config: { ...pool.options, password: pool.options.password }, listen: option !== false };
}
