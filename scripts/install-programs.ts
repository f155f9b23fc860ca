// Installs the servers that the tests need. It runs before Jest, whose workers have no terminal to
// ask on.
import {
  ensurePooler,
  ensurePostgres,
  ensureRabbit,
  MissingProgramError,
} from '../test/support/index.js';

try {
  await ensurePostgres();
  await ensurePooler();
  await ensureRabbit();
} catch (error) {
  if (!(error instanceof MissingProgramError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
