import type { Command } from 'commander';
import type { PauseOptions } from '@pg-queue/queue';
import { withDatabase } from '../connect.js';
import { withUnit } from '../flags.js';
import type { Output } from '../output/output.js';
import { warnIfStalled, warnIfUnused } from '../output/queue-warnings.js';

export function addPauseCommands(program: Command, output: Output): void {
  program
    .command('pause')
    .description("stop all processes from taking a queue's jobs; running ones go on")
    .argument('<queue>')
    .option('--group <group>', 'only this group')
    .option('--for <duration>', 'resume after this long, such as 30m', withUnit)
    .action(actionFor('pause', output));

  program
    .command('resume')
    .description('end a pause')
    .argument('<queue>')
    .option('--group <group>', "this group's own pause")
    .action(actionFor('resume', output));
}

function actionFor(action: 'pause' | 'resume', output: Output) {
  return (queue: string, flags: PauseOptions, command: Command): Promise<void> =>
    withDatabase(command, async ({ admin }) => {
      const stats = await admin.stats(queue);
      warnIfUnused(stats, output);
      await admin[action](queue, flags);
      if (action === 'resume') warnIfStalled(await admin.stats(queue, flags), output);

      const { group = null } = flags;
      const subject = group === null ? `"${queue}"` : `the group "${group}" of "${queue}"`;
      const rest = stats.paused && group !== null ? ' The whole queue is still paused.' : '';
      output.data({ queue, group, paused: action === 'pause' }, [
        action === 'pause'
          ? `Paused ${subject} ${flags.for ? `for at least ${flags.for}` : 'until it is resumed'}.`
          : `Resumed ${subject}.${rest}`,
      ]);
    });
}
