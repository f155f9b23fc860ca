import { MethodMetadata } from '@pg-queue/common';
import {
  type ChannelRef,
  checkChannel,
  checkSubscribeOptions,
  type SubscribeOptions,
} from '@pg-queue/notifier';
import { type ModuleOption, takeModule } from '../discovery/module-option.js';

export const NOTIFY_HANDLERS = new MethodMetadata<{
  module: string;
  channel: ChannelRef;
  options: SubscribeOptions;
}>('OnNotify');

/**
 * Calls a method with each `ChannelEvent` of a channel: messages, and gaps when some may have been
 * missed. It is listening before `app.init()` resolves.
 */
export function OnNotify(
  channel: ChannelRef,
  options?: SubscribeOptions & ModuleOption,
): MethodDecorator {
  const { name } = checkChannel(channel, 'The channel of @OnNotify');
  const subject = `@OnNotify("${name}")`;
  const [module, rest] = takeModule(options, subject);
  const entry = { module, channel, options: checkSubscribeOptions(rest, subject) };
  return (target, key) => NOTIFY_HANDLERS.add(target, key, entry);
}
