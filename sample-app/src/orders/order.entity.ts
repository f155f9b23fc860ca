import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';

export type OrderStatus = 'placed' | 'paid' | 'shipped';

@Entity('orders')
export class Order {
  @PrimaryGeneratedColumn()
  id!: number;

  /** The merchant who sold it. */
  @Column('text')
  tenant!: string;

  @Column('text')
  email!: string;

  @Column('text')
  sku!: string;

  @Column('integer')
  quantity!: number;

  @Column('integer', { name: 'total_cents' })
  totalCents!: number;

  @Column('text')
  status!: OrderStatus;
}
