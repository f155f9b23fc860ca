import type { ClientConfig } from 'pg';
import { type Executor, messageOf } from '@pg-queue/common';
import { ListenerConnection } from '@pg-queue/notifier';

/** Whether a notification sent on one connection reached another, and if not, why. */
export interface NotificationCheck {
  arrive: boolean;
  reason: string | null;
}

const quiet = (): void => undefined;

/** Connects as an app's listener would, which proves delivery by sending itself a notification. */
export async function checkNotifications(
  config: ClientConfig,
  pool: Executor,
): Promise<NotificationCheck> {
  const logger = { log: quiet, warn: quiet, error: quiet };
  const listener = new ListenerConnection({ config, pool, logger, listen: true });
  const reason = await listener.start().then(() => listener.unavailableReason ?? null, messageOf);
  await listener.close();
  return { arrive: reason === null, reason };
}
