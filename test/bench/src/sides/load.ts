import { libraryOf } from './catalog.js';
import type { NotifySide, QueueSide, Setup } from './side.js';

// Imported on demand, so that a process holds only the library that it measures.

export async function loadQueueSide(setup: Setup): Promise<QueueSide> {
  switch (libraryOf(setup.side)) {
    case 'ours':
      return (await import('./ours.js')).open(setup);
    case 'graphile':
      return (await import('./graphile.js')).open(setup);
    case 'pg-boss':
      return (await import('./pg-boss.js')).open(setup);
    default:
      return (await import('./bullmq.js')).open(setup);
  }
}

export async function loadNotifySide(setup: Setup): Promise<NotifySide> {
  const ours = libraryOf(setup.side) === 'ours';
  return (await (ours ? import('./ours.js') : import('./pg-notify.js'))).openNotifier(setup);
}
