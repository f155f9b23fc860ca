import { Injectable } from '@nestjs/common';
import { defineChannel, Notifier } from 'nestjs-pg-queue';
import { defer, map, merge, type Observable } from 'rxjs';
import type { EntityManager } from 'typeorm';
import type { OrderStatus } from './order.entity.js';

interface StatusChange {
  id: number;
  status: OrderStatus;
}

/** `reload` tells a browser that it may have missed changes, and should fetch the orders. */
export type OrderUpdate = ({ type: 'order' } & StatusChange) | { type: 'reload' };

const StatusChanges = defineChannel<StatusChange>('order-status');

/** Carries status changes from whichever pod makes them to the browsers on every pod. */
@Injectable()
export class OrderUpdates {
  constructor(private readonly notifier: Notifier) {}

  /** Sent when the manager's transaction commits, and never if it rolls back. */
  async publish(change: StatusChange, manager: EntityManager): Promise<void> {
    await this.notifier.notify(StatusChanges, change, { manager });
  }

  /** The first `reload` comes once we are listening, so no change falls between it and the fetch. */
  stream(): Observable<OrderUpdate> {
    const changes = this.notifier.listen(StatusChanges).pipe(
      map((event): OrderUpdate => {
        return event.type === 'gap' ? { type: 'reload' } : { type: 'order', ...event.payload };
      }),
    );
    const listening = defer(() => this.notifier.ready(StatusChanges));
    return merge(changes, listening.pipe(map((): OrderUpdate => ({ type: 'reload' }))));
  }
}
