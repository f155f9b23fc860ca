import { Injectable } from '@nestjs/common';
import type { Notifier } from '../../../notifier/src/index.js';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { NOTIFY_HANDLERS } from './on-notify.decorator.js';

/** Subscribes the app's `@OnNotify` methods. */
@Injectable()
export class OnNotifyExplorer {
  constructor(private readonly methods: MethodExplorer) {}

  async subscribeAll(module: string, notifier: Notifier): Promise<void> {
    const found = this.methods.findFor(module, NOTIFY_HANDLERS);
    await Promise.all(
      found.map(({ entry, call }) => notifier.subscribe(entry.channel, call, entry.options)),
    );
  }
}
