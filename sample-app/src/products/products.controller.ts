import { Controller, Get, Query } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Repository } from 'typeorm';
import { z } from 'zod';
import { Product } from './product.entity.js';

const text = z
  .string()
  .regex(/^\P{Cc}*$/u)
  .default('');
const Filter = z.object({ search: text, chosen: text });

@Controller('products')
export class ProductsController {
  constructor(@InjectRepository(Product) private readonly products: Repository<Product>) {}

  /** Up to 50 matches. The buyer's choice and an exact sku are always among them. */
  @Get()
  list(@Query({ schema: Filter }) filter: z.infer<typeof Filter>): Promise<Product[]> {
    return this.products
      .createQueryBuilder('p')
      .where("p.sku = :chosen OR strpos(lower(p.sku || ' ' || p.name), lower(:search)) > 0", filter)
      .orderBy('CASE WHEN p.sku IN (:chosen, upper(:search)) THEN 0 ELSE 1 END')
      .addOrderBy('p.sku')
      .limit(50)
      .getMany();
  }
}
