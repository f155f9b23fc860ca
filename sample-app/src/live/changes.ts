import { Injectable } from '@nestjs/common';
import { defineChannel, Notifier, type ChannelEvent } from 'nestjs-pg-queue';
import { defer, startWith, switchMap, type Observable } from 'rxjs';
import type { EntityManager } from 'typeorm';
import type { OrderStatus } from '../orders/order.entity.js';

/** Names what a page should fetch again. Anyone may listen, so it holds nothing personal. */
export type Change =
  | { part: 'orders'; id: number; status: OrderStatus }
  | { part: 'products' | 'flags' | 'emails' | 'all' };

// With `keepFor` the channel is stored, so a browser that was away resumes where it stopped.
const ShopChanges = defineChannel<Change>('shop-changes', { keepFor: '1h' });

/** Carries changes from whichever pod makes them to the browsers on every pod. */
@Injectable()
export class Changes {
  constructor(private readonly notifier: Notifier) {}

  /** In a transaction, it is sent at the commit and never after a rollback. */
  async announce(change: Change, manager?: EntityManager): Promise<void> {
    await this.notifier.notify(ShopChanges, change, { manager });
  }

  /** The changes after an id. A reader with no id is first told to fetch everything. */
  follow(after?: string): Observable<ChannelEvent<Change>> {
    if (after) return this.notifier.listen(ShopChanges, { after });
    const fromNow = (id: string): Observable<ChannelEvent<Change>> => {
      const payload = { part: 'all' } as const;
      const first = { type: 'message', channel: ShopChanges.name, id, payload } as const;
      return this.follow(id).pipe(startWith(first));
    };
    return defer(() => this.notifier.lastId(ShopChanges)).pipe(switchMap(fromNow));
  }
}
