from uavit.training.methods import Method


class Sharpening(Method):
    needs_target = True  # the teacher predicts every batch

    def loss(self, step):
        sharp = step.batch.target**2
        sharp = sharp / sharp.sum(1, keepdim=True)
        return ((step.probabilities - sharp).square().sum(1) * step.batch.mask).mean()
