import { defineQueue } from 'nestjs-pg-queue';

export interface OrderRef {
  orderId: number;
}

export interface Charged {
  paymentId: number;
}

export interface Packed {
  parcels: number;
}

export const ChargeOrder = defineQueue<OrderRef, Charged>('charge-order');
export const PackOrder = defineQueue<OrderRef, Packed>('pack-order');
export const ShipOrder = defineQueue<OrderRef>('ship-order');
