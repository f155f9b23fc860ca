import { defineChannel, Notifier } from 'nestjs-pg-queue';
import { inLoops } from '../measure.js';
import type { MessageLog } from './message-log.js';
import { boot } from './ours.js';
import type { Setup } from './side.js';

const Log = defineChannel('log', { keepFor: '1h' });
const Orders = defineChannel('orders');

export async function openLog(setup: Setup): Promise<MessageLog> {
  const notifier = (await boot(setup)).get(Notifier);
  return {
    append: (payload) => notifier.notify(Log, payload),
    fill: (count, payloadOf) => inLoops(32, count, (n) => notifier.notify(Log, payloadOf(n))),
    replay: (onMessage) => notifier.subscribe(Log, onMessage, { after: 'start' }),
  };
}

export async function openKeys(setup: Setup) {
  const notifier = (await boot(setup)).get(Notifier);
  return {
    subscribe: (key: number, onMessage: () => void) =>
      notifier.subscribe(Orders.for(key), onMessage),
    notify: (key: number, payload: object) => notifier.notify(Orders.for(key), payload),
  };
}
