<?php

Shop\park();
