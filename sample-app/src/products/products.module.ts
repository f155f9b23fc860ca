import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Product } from './product.entity.js';
import { ProductsController } from './products.controller.js';

@Module({ imports: [TypeOrmModule.forFeature([Product])], controllers: [ProductsController] })
export class ProductsModule {}
