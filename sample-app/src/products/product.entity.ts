import { Column, Entity, PrimaryColumn } from 'typeorm';
import { z } from 'zod';

export const Sku = z.string().regex(/^[A-Z0-9-]{1,40}$/, 'Use 1 to 40 of A-Z, 0-9 and "-"');

@Entity('products')
export class Product {
  @PrimaryColumn('text')
  sku!: string;

  @Column('text')
  name!: string;

  @Column('integer', { name: 'price_cents' })
  priceCents!: number;

  @Column('integer')
  stock!: number;
}
