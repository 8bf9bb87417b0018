import { optionalSetting, text } from './kinds.js';

export const fileSettings = {
  store: optionalSetting(text, {
    value: 'place',
    otherwise: '`files` in the data directory',
    help: 'where files are kept',
  }),
};
