import { defineMessage, defineQueue } from 'nestjs-pg-queue';

/** Enqueue with the order's reference as the `unique` key, by which messages find the job. */
export const Fulfilment = defineQueue<{ reference: string }>('fulfilment');

export const PickedUp = defineMessage<{ parcels: number }>('picked-up');
