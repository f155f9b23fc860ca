import type { Command } from 'commander';
import { withDatabase } from '../connect.js';
import { wholeNumber } from '../flags.js';
import { table } from '../output/format.js';
import type { Output } from '../output/output.js';

export function addLocksCommand(program: Command, output: Output): void {
  program
    .command('locks')
    .description('list the locks that are held, with their holders')
    .argument('[prefix]', 'only keys that start with this')
    .option('--limit <number>', 'how many, up to 1000', wholeNumber, 100)
    .action(async (prefix: string | undefined, { limit }: { limit: number }, command: Command) => {
      const locks = await withDatabase(command, ({ admin }) => admin.locks({ prefix, limit }));
      const rows = locks.map(({ key, holder: { host, pid, since }, waiting }) => [
        key,
        `${host}, pid ${pid}`,
        since.toISOString(),
        waiting,
      ]);
      output.data(locks, [
        ...(rows.length > 0
          ? table(['KEY', 'HELD BY', 'SINCE', 'WAITING'], rows)
          : ['No lock is held.']),
        ...(rows.length === limit
          ? ['', 'There may be more. Give a prefix, or raise --limit.']
          : []),
      ]);
    });
}
