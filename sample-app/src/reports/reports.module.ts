import { Module } from '@nestjs/common';
import { SalesReportHandler } from './sales-report.handler.js';

@Module({ providers: [SalesReportHandler] })
export class ReportsModule {}
