import type { Service } from '../service/service.js';
import type { Catalogue } from './catalogue.js';
import type { PlainCalls } from './plain-call.js';

/** What each protocol generation is built from. */
export interface GenerationParts {
  service: Service;
  catalogue: Catalogue;
  plain: PlainCalls;
}
