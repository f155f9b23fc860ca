import { Body, Controller, Get, HttpCode, Param, Put } from '@nestjs/common';
import { z } from 'zod';
import { slug } from '../slug.js';
import { FlagsService } from './flags.service.js';

const FlagState = z.object({ enabled: z.boolean() });
type FlagState = z.infer<typeof FlagState>;

@Controller('flags/:name')
export class FlagsController {
  constructor(private readonly flags: FlagsService) {}

  @Get()
  async get(@Param('name', { schema: slug }) name: string): Promise<FlagState> {
    return { enabled: await this.flags.isEnabled(name) };
  }

  @Put()
  @HttpCode(204)
  set(
    @Param('name', { schema: slug }) name: string,
    @Body({ schema: FlagState }) { enabled }: FlagState,
  ): Promise<void> {
    return this.flags.set(name, enabled);
  }
}
