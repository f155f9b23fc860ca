import { Injectable } from '@nestjs/common';
import type { HeldSubscription, Notifier } from '@pg-queue/notifier';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { NOTIFY_HANDLERS } from './on-notify.decorator.js';

/** Subscribes the app's `@OnNotify` methods. */
@Injectable()
export class OnNotifyExplorer {
  constructor(private readonly methods: MethodExplorer) {}

  /** They listen at once, but no method is called until its subscription is released. */
  subscribeAll(module: string, notifier: Notifier): Promise<HeldSubscription[]> {
    return Promise.all(
      this.methods.findFor(module, NOTIFY_HANDLERS).map(({ entry, call }) =>
        // Each gets a copy, because to a request-scoped subscriber the event is its own request.
        notifier.subscribeHeld(entry.channel, (event) => call({ ...event }), entry.options),
      ),
    );
  }
}
