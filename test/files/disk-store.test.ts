import { onDisk } from '../transfers/outcomes.js';
import { describeStore } from './store-suite.js';

describeStore({ env: () => ({}), held: onDisk });
