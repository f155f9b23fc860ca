import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';

export type OrderStatus = 'placed' | 'reserved' | 'paid' | 'shipped' | 'cancelled' | 'refunded';

@Entity('orders')
export class Order {
  @PrimaryGeneratedColumn()
  id!: number;

  /** Names the order to the buyer's page, to its workflow and to the carrier. */
  @Column('text')
  reference!: string;

  /** The merchant who sold it. */
  @Column('text')
  tenant!: string;

  @Column('text')
  email!: string;

  @Column('text')
  sku!: string;

  @Column('integer')
  quantity!: number;

  @Column('integer', { name: 'shipping_cents' })
  shippingCents!: number;

  /** Includes the shipping. */
  @Column('integer', { name: 'total_cents' })
  totalCents!: number;

  @Column('text')
  status!: OrderStatus;
}
